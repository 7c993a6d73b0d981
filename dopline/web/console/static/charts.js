// The tuning page's charts. Each is drawn at its real size, and returns where it puts each step of the operating point.

const DET_TICKS = [0.0001, 0.001, 0.01, 0.05, 0.2, 0.5];
const [LEAST_RATE, MOST_RATE] = [0.00003, 0.6];

function add(svg, tag, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  svg.append(element);
}

function clear(svg, left, top) {
  svg.replaceChildren();
  return { left, top, right: svg.clientWidth - 12, bottom: svg.clientHeight - 40 };
}

const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const signed = (score, places) => score.toFixed(places).replace("-", "−").replace(/^(?=.*[1-9])(?=\d)/, "+");

/** The normal quantile, within 0.00045 (Abramowitz and Stegun, 26.2.23). */
function probit(rate) {
  const t = Math.sqrt(-2 * Math.log(Math.min(rate, 1 - rate)));
  const z = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  return rate < 0.5 ? -z : z;
}

export function drawScores(svg, picture, marks, inForce) {
  const { left, top, right, bottom } = clear(svg, 12, 26);
  const { edges } = picture;
  const scores = [...edges, ...marks.steps.map((step) => step.threshold)];
  const [low, high] = [Math.min(...scores) - 1, Math.max(...scores) + 1];
  const x = scale(low, high, left, right);
  const kinds = ["impostor", "unmarked", "genuine"].filter((kind) => picture[kind].some(Boolean));
  const tallest = 1.08 * Math.max(...picture.impostor, ...picture.genuine);

  const tick = [1, 2, 5, 10, 20, 50].find((size) => x(size) - x(0) > 44) ?? 100;
  for (let score = Math.ceil(low / tick) * tick; score <= high; score += tick) {
    add(svg, "path", { class: "grid", d: `M${x(score)} ${top}V${bottom}` });
    add(svg, "text", { x: x(score), y: bottom + 16 }, signed(score, 0));
  }
  add(svg, "path", { class: "grid", d: `M${left} ${bottom}H${right}` });
  add(svg, "text", { class: "start", x: left, y: bottom + 35 }, "← Unlike the holder");
  add(svg, "text", { class: "end", x: right, y: bottom + 35 }, "Like the holder →");

  const at = x(marks.threshold);
  add(svg, "rect", { class: "accepted", x: at, y: top, width: Math.max(0, right - at), height: bottom - top });
  for (const kind of kinds) {
    const shares = picture[kind];
    // A handful of unmarked calls would tower over thousands of others, so they are kept low.
    const y = scale(0, kind === "unmarked" ? 6 * Math.max(...shares) : tallest, bottom, top);
    const [first, last] = [shares.findIndex(Boolean), shares.findLastIndex(Boolean)];
    const steps = shares.slice(first, last + 1).map((share, bin) => `V${y(share)}H${x(edges[first + bin + 1])}`);
    add(svg, "path", { class: `area ${kind}`, d: `M${x(edges[first])} ${bottom}${steps.join("")}V${bottom}` });
  }
  if (!kinds.length) add(svg, "text", { x: (left + at) / 2, y: (top + bottom) / 2 }, "No scores yet");
  add(svg, "path", { class: "in-force", d: `M${x(inForce)} ${top}V${bottom}` });
  add(svg, "path", { class: "threshold", d: `M${at} ${top - 4}V${bottom}` });
  const middle = clamp(at, 58, right - 46);
  add(svg, "rect", { class: "handle", x: middle - 56, y: 1, width: 112, height: 24, rx: 12 });
  add(svg, "text", { class: "on-handle", x: middle, y: 17 }, `‹ Accept ${signed(marks.threshold, 1)} ›`);
  return marks.steps.map((step) => [x(step.threshold), 0]);
}

function shareAbove(shares, edges, threshold) {
  const above = (bin) => clamp((edges[bin + 1] - threshold) / (edges[bin + 1] - edges[bin]), 0, 1);
  return shares.reduce((sum, share, bin) => sum + share * above(bin), 0);
}

export function drawDet(svg, picture, marks) {
  const { left, top, right, bottom } = clear(svg, 66, 10);
  const axis = (start, end) => (rate) =>
    scale(probit(LEAST_RATE), probit(MOST_RATE), start, end)(probit(clamp(rate, LEAST_RATE, MOST_RATE)));
  const [x, y] = [axis(left, right), axis(bottom, top)];
  for (const rate of DET_TICKS) {
    const label = `${+(100 * rate).toPrecision(2)}%`;
    add(svg, "path", { class: "grid", d: `M${x(rate)} ${top}V${bottom}M${left} ${y(rate)}H${right}` });
    add(svg, "text", { x: x(rate), y: bottom + 16 }, label);
    add(svg, "text", { class: "end", x: left - 10, y: y(rate) + 4 }, label);
  }
  add(svg, "path", { class: "grid", fill: "none", d: `M${left} ${top}V${bottom}H${right}` });
  add(svg, "text", { x: (left + right) / 2, y: bottom + 35 }, "Impostors let in");
  add(svg, "text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, "Customers rejected");

  const { falseAccepts: across, falseRejects: up } = marks;
  if (!picture.det.length || !across || !up) {
    add(svg, "text", { x: (left + right) / 2, y: (top + bottom) / 2 }, "Needs calls to two accounts or more");
    return [];
  }
  const [width, height] = [x(across.high) - x(across.low), y(up.low) - y(up.high)];
  add(svg, "rect", { class: "interval", x: x(across.low), y: y(up.high), width, height });
  add(svg, "polyline", { class: "curve", points: picture.det.map(([a, r]) => `${x(a)},${y(r)}`).join(" ") });
  add(svg, "circle", { class: "handle", cx: x(across.value), cy: y(up.value), r: 8 });
  return marks.steps.map(({ threshold }) => [
    x(shareAbove(picture.impostor, picture.edges, threshold)),
    y(1 - shareAbove(picture.genuine, picture.edges, threshold)),
  ]);
}
