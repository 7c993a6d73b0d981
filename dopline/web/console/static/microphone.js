// Runs on the audio thread, and posts the microphone as 20 ms frames of 8 kHz 16-bit samples.

const RATE = 8000;
const FRAME = 160;
const CUTOFF = 3750;
const HALF = Math.ceil(sampleRate / 400); // of the filter, in input samples

/** A sinc under a Hann window, `distance` input samples from its middle. */
function tap(distance) {
  const phase = (2 * Math.PI * CUTOFF * distance) / sampleRate;
  const sinc = phase ? Math.sin(phase) / phase : 1;
  return ((CUTOFF / sampleRate) * sinc) * (1 + Math.cos((Math.PI * distance) / HALF));
}

// Not every browser will join a microphone to an AudioContext of 8 kHz, so the rate is changed here.
class Microphone extends AudioWorkletProcessor {
  samples = new Array(HALF).fill(0);
  position = HALF * RATE; // of the next output among `samples`, times RATE
  filters = new Map(); // by the output's offset from a whole sample
  frame = [];

  process([[input]]) {
    this.samples.push(...(input ?? []));
    while (this.position / RATE + HALF + 1 < this.samples.length) {
      const [whole, offset] = [Math.floor(this.position / RATE), this.position % RATE];
      if (!this.filters.has(offset)) {
        this.filters.set(offset, Float32Array.from({ length: 2 * HALF }, (_, n) => tap(n + 1 - HALF - offset / RATE)));
      }
      const sample = this.filters.get(offset).reduce((sum, tap, n) => sum + tap * this.samples[whole + n + 1 - HALF], 0);
      this.frame.push(Math.round(32767 * Math.max(-1, Math.min(1, sample))));
      if (this.frame.length === FRAME) this.port.postMessage(Int16Array.from(this.frame.splice(0)));
      this.position += sampleRate;
    }
    const spent = Math.floor(this.position / RATE) - HALF;
    this.samples.splice(0, spent);
    this.position -= spent * RATE;
    return true;
  }
}

registerProcessor("microphone", Microphone);
