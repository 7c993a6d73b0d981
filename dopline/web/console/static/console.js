// What every page shares: local times, confirmations, and parts that keep themselves fresh.

const REFRESH_MS = 2000;
// Refreshing keeps a login alive, so it stops on a screen that nobody is using.
const UNATTENDED_MS = 30 * 60 * 1000;
const THIS_YEAR = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const OTHER_YEARS = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function finish(part) {
  for (const time of part.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = time.textContent;
    time.textContent = (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : OTHER_YEARS).format(date);
  }
  // For narrow screens, where some tables lose their headings.
  for (const cell of part.querySelectorAll("tbody :is(td, th):not(:has(.actions))")) {
    if (cell.textContent.trim()) cell.dataset.label = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
  }
}

/** `html` must come from the server's templates, which escape what users wrote. */
export function fill(part, html) {
  part.innerHTML = html;
  finish(part);
}

export function showTrouble(text) {
  Object.assign(document.getElementById("trouble"), { textContent: text, hidden: !text });
}

function keepFresh(part) {
  let usedAt = Date.now();
  let shown = "";
  for (const kind of ["pointermove", "keydown"]) addEventListener(kind, () => (usedAt = Date.now()));

  async function refresh() {
    if (Date.now() - usedAt > UNATTENDED_MS) return "<p>Live calls are paused until you move the pointer or press a key.</p>";
    const response = await fetch(part.dataset.refresh).catch(() => null);
    if (response?.status === 401) location.reload();
    return response?.ok ? response.text() : "<p>The server does not answer, so live calls are not shown.</p>";
  }

  async function repeat() {
    // Replacing the part would take the keyboard's place in it away.
    if (!document.hidden && !part.querySelector(":focus-visible")) {
      const html = await refresh().catch(() => shown);
      if (html !== shown) fill(part, (shown = html));
    }
    setTimeout(repeat, REFRESH_MS);
  }
  setTimeout(repeat, REFRESH_MS);
}

finish(document);
document.querySelectorAll("[data-refresh]").forEach(keepFresh);
addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
