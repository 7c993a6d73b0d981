// The form holds the operating point. The slider and the charts only set its false-accept rate.

import { drawDet, drawScores } from "./charts.js";
import { fill, showTrouble } from "./console.js";

const study = JSON.parse(document.getElementById("study").textContent);
const form = document.querySelector("form.point");
const slider = document.getElementById("slider");
const [scores, det] = ["scores", "det"].map((id) => document.getElementById(id));
const places = new Map();
let marks = study.marks;
let asking = false;
let shown = query();

function query() {
  const fields = ["percent", "min_digits", "max_digits"].map((name) => [name, form.elements[name].value]);
  return String(new URLSearchParams([["source", study.source], ...fields]));
}

const indexOfLeast = (values) => values.indexOf(Math.min(...values));

function draw() {
  places.set(scores, drawScores(scores, study.picture, marks, study.marks.threshold));
  places.set(det, drawDet(det, study.picture, marks));
}

function placeSlider() {
  const percent = form.elements.percent.valueAsNumber;
  if (!(percent > 0)) return;
  slider.value = indexOfLeast(marks.steps.map((step) => Math.abs(Math.log(step.percent / percent))));
  slider.ariaValueText = `${percent}% false accepts`;
}

function moveTo(index) {
  form.elements.percent.value = marks.steps[index].percent;
  update();
}

/** One request at a time, and always one for the latest point. */
async function update() {
  placeSlider();
  const wanted = query();
  if (asking || wanted === shown || !form.checkValidity()) return;
  asking = true;
  document.getElementById("figures").ariaBusy = "true";
  try {
    const response = await fetch(`/tuning/view?${wanted}`);
    if (!response.ok) throw new Error(await response.text());
    const view = await response.json();
    for (const [id, html] of Object.entries(view.parts)) {
      const part = document.getElementById(id);
      if (part) fill(part, html);
    }
    marks = view.marks;
    draw();
    showTrouble("");
  } catch (error) {
    showTrouble(`The figures are not for this point. ${error.message}`);
  }
  [asking, shown] = [false, wanted];
  document.getElementById("figures").ariaBusy = "false";
  update();
}

for (const chart of [scores, det]) {
  const follow = (event) => {
    const box = chart.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, chart === det ? event.clientY - box.top : 0];
    const distances = places.get(chart).map((place) => Math.hypot(place[0] - x, place[1] - y));
    if (distances.length) moveTo(indexOfLeast(distances));
  };
  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    chart.setPointerCapture(event.pointerId);
    if (event.pointerType === "mouse") follow(event); // a finger may only be scrolling the page
  });
  chart.addEventListener("pointermove", (event) => chart.hasPointerCapture(event.pointerId) && follow(event));
}
form.addEventListener("input", (event) => (event.target === slider ? moveTo(slider.valueAsNumber) : update()));
form.addEventListener("reset", () => setTimeout(update));
// A browser may have put back what was typed on an earlier visit.
form.reset();
new ResizeObserver(draw).observe(scores);
placeSlider();
