// The test call. ivr/softphone/messages.py is the other end.

import { showTrouble } from "./console.js";

const RATE = 8000;
const BUFFER_SECONDS = 0.08; // so that a busy computer does not chop the speech
// These would reshape the voice that is to be measured. The server removes the prompts' echo itself.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
const TONES = { verified: "good", enrolled: "good", rejected: "bad", locked: "bad", error: "bad" };
const DECISIONS = { accept: "accept", unsure: "ask for more", reject: "reject" };
const byId = (id) => document.getElementById(id);
const [form, keypad, hangUp] = ["dial", "keypad", "hang-up"].map(byId);
const plain = (word) => word[0].toUpperCase() + word.slice(1).replaceAll("-", " ");
const spaced = (digits) => [...digits].join(" ");
let socket = null;

function display(headline, detail = "", tone = "") {
  Object.assign(byId("headline"), { textContent: headline, className: tone });
  byId("detail").textContent = detail;
}

function log(who, text) {
  const item = document.createElement("li");
  item.append(Object.assign(document.createElement("b"), { textContent: who }), text);
  byId("transcript").append(item);
  byId("transcript").scrollTop = byId("transcript").scrollHeight;
}

function setBusy(busy) {
  for (const control of form.elements) {
    if (control.tagName === "BUTTON") control.hidden = busy !== (control === hangUp);
    else control.disabled = busy;
  }
  keypad.disabled = !busy;
  byId("level").value = byId("level").min;
  (busy ? hangUp : form.querySelector("button")).focus();
}

function show(note, call) {
  if (note.kind === "prompt") {
    log("Dopline", spaced(note.digits) || note.text);
    if (!call.decided) display(note.digits ? `Say ${spaced(note.digits)}` : "Listen", note.digits ? "" : note.text);
  } else if (note.kind === "heard") {
    log("You", `${spaced(note.heard) || "…"}${note.check === "match" ? "" : ` (${plain(note.check).toLowerCase()})`}`);
  } else if (note.kind === "scored") {
    log("", `Score ${note.score.toFixed(1)} over ${note.digits} digits: ${DECISIONS[note.decision]}`);
  } else if (note.kind === "decided") {
    call.decided = true;
    display(plain(note.result), note.why, TONES[note.result] ?? "warn");
    Object.assign(byId("details"), { href: `/call?id=${note.call_id}`, hidden: false });
  } else if (note.kind === "refused") {
    showTrouble(`The call was refused: ${note.why}.`);
  }
}

/** In place of anything still playing. */
function play(pcm, call) {
  call.playing?.stop();
  if (!pcm.length) return;
  const buffer = new AudioBuffer({ length: pcm.length, sampleRate: RATE });
  buffer.copyToChannel(Float32Array.from(pcm, (sample) => sample / 32768), 0);
  call.playing = new AudioBufferSourceNode(call.audio, { buffer });
  call.playing.connect(call.audio.destination);
  call.playing.start();
}

function send(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(message);
}

async function listen(call) {
  if (!navigator.mediaDevices) throw new Error("a browser lends it only to HTTPS pages, and to localhost");
  call.stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
  await call.audio.audioWorklet.addModule(new URL("microphone.js", import.meta.url));
  const microphone = new AudioWorkletNode(call.audio, "microphone", { channelCount: 1, channelCountMode: "explicit" });
  call.audio.createMediaStreamSource(call.stream).connect(microphone).connect(call.audio.destination);
  microphone.port.onmessage = ({ data: frame }) => {
    if (call.ended) return;
    send(frame);
    const power = frame.reduce((sum, sample) => sum + (sample / 32768) ** 2, 1e-9) / frame.length;
    byId("level").value = Math.max(10 * Math.log10(power), byId("level").value - 1.5);
  };
}

function converse(dialling, call) {
  socket = new WebSocket(location.origin.replace("http", "ws") + form.dataset.line);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => send(JSON.stringify(dialling));
  socket.onmessage = ({ data }) => (typeof data === "string" ? show(JSON.parse(data), call) : play(new Int16Array(data), call));
  socket.onerror = () => call.ended || showTrouble("The line failed. Reload the page, in case your login has ended.");
  return new Promise((resolve) => {
    socket.onclose = resolve;
    hangUp.onclick = resolve;
  });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [purpose, account] = [event.submitter.value, form.elements.account.value.trim()];
  const dialling = { purpose, account, vouched: purpose === "enrol" && account !== "", policy: form.elements.policy.value };
  const call = { audio: new AudioContext({ latencyHint: BUFFER_SECONDS }) };
  hangUp.onclick = () => (call.ended = true);
  showTrouble("");
  byId("transcript").replaceChildren();
  byId("details").hidden = true;
  display("Ringing", "Allow the microphone, if the browser asks.");
  setBusy(true);
  try {
    await listen(call);
    if (!call.ended) await converse(dialling, call);
  } catch (error) {
    showTrouble(`The microphone cannot be used: ${error.message}.`);
  }
  call.ended = true;
  socket?.close();
  call.stream?.getTracks().forEach((track) => track.stop());
  call.audio.close();
  if (!call.decided) display("Call ended");
  setBusy(false);
});

function press(key) {
  send(key);
  log("You", `press ${key}`);
}

keypad.addEventListener("click", ({ target }) => target.value && press(target.value));
addEventListener("keydown", (event) => {
  if (keypad.disabled || event.repeat || event.metaKey || (event.ctrlKey && !event.altKey)) return;
  if (/^[0-9*#]$/.test(event.key)) press(event.key);
  if (event.key === "Escape") hangUp.click();
});
