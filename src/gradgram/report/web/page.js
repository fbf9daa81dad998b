// Draw the charts, and keep them, the sentences and the address in step with the controls.

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const packed = Uint8Array.from(atob(byId("data").textContent), (character) => character.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

const [play, slider, search, menu, dial] = ["play", "step", "context", "suggestions", "p"].map(byId);
const lastFrame = data.steps.length - 1;
const chosen = { frame: lastFrame, row: 0, p: 1, typed: null }; // `typed` is text that the row is only the end of
const views = [];
let playing = null; // stands for the replay that is under way
let addressTimer = null;

const config = {
  font: getComputedStyle(document.body).fontFamily,
  background: "transparent",
  view: { stroke: null },
  title: { anchor: "start", fontSize: 17, fontWeight: 600, color: "#1c2430", offset: 10 },
  axis: { labelFontSize: 14, titleFontSize: 14, titleFontWeight: 400, titleColor: "#525c6b", gridColor: "#e8ebef" },
  legend: { labelFontSize: 14, columnPadding: 16, rowPadding: 4 },
};

const now = (series) => series[series.length > 1 ? chosen.frame : 0];
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const probability = (p) => (p >= 0.001 || !p ? (p ?? 0).toFixed(3) : p.toPrecision(2));
const percent = (share) => `${Math.round(100 * Math.max(share, 0))}%`;
const wordOf = (element) => data.passages[element.closest("[data-passage]").dataset.passage][element.dataset.word];

// What the sentences say, and which of them apply.
function figures() {
  const [row, p] = [data.rows[chosen.row], chosen.p];
  const learned = row.learned.map(now);
  const remembered = row.context.length === data.memory;
  return {
    ...data.steps[chosen.frame],
    context: nameOf(row),
    typed: chosen.typed,
    held: data.rows.length.toLocaleString("en"),
    token: row.tokens[0],
    learned: probability(learned[0]),
    rest: percent(1 - sum(learned)),
    ...(row.seen && {
      seen: row.seen === 1 ? "once" : `${row.seen.toLocaleString("en")} times`,
      share: `${Number(((100 * row.seen) / data.pairs).toPrecision(3))}%`,
      counted: probability(row.counts[0] / row.seen),
      countedRest: percent(1 - sum(row.counts) / row.seen),
    }),
    p: p.toFixed(3),
    surprise: Math.abs(Math.log(p)).toFixed(3),
    push: (p - 1).toFixed(3).replace("-", "−"),
    when: {
      seen: row.seen > 0,
      unseen: row.seen === 0,
      smoothed: row.seen === null,
      forgotten: chosen.typed !== null && remembered,
      missing: chosen.typed !== null && !remembered,
      earlier: chosen.frame < lastFrame,
    },
  };
}

async function show() {
  const { frame, row, p } = chosen;
  const said = figures();
  for (const element of all("[data-live]")) element.textContent = said[element.dataset.live] ?? "";
  for (const element of all("[data-when]")) element.classList.toggle("off", !said.when[element.dataset.when]);
  for (const element of all("[data-step]")) element.setAttribute("aria-pressed", Number(element.dataset.step) === said.at);
  for (const element of all("[data-word]")) {
    const word = wordOf(element);
    element.classList.toggle("chosen", data.memory > 0 && word.row === row);
    element.style.setProperty("--shade", percent(Math.min((now(word.surprise) ?? Infinity) / data.darkest, 1)));
  }
  if (slider) slider.value = frame;
  slider?.setAttribute("aria-valuetext", `step ${said.step}`);
  dial.value = p;
  const signals = { step: said.at, frame, context: row, closeUp: data.rows[row], p };
  await Promise.all(
    views.map(({ view, names }) => {
      const changed = names.filter((name) => name in signals && view.signal(name) !== signals[name]);
      for (const name of changed) view.signal(name, signals[name]);
      return changed.length && view.runAsync();
    }),
  );
  showTip();
}

function choose(change) {
  Object.assign(chosen, "row" in change && { typed: null }, change);
  chosen.p = Math.max(Number(now(data.rows[chosen.row].learned[0])?.toFixed(3)) || 0, Number(dial.min));
  if ("row" in change) search.value = nameOf(data.rows[chosen.row]);
  return show();
}

// A choice by the reader, which the address keeps. A browser refuses to change the address too often, so that waits.
function pick(change) {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => {
    const step = slider && { step: data.steps[chosen.frame].at };
    const context = chosen.typed ?? nameOf(data.rows[chosen.row]);
    history.replaceState(null, "", `#${new URLSearchParams({ ...step, context })}`);
  }, 150);
  return choose(change);
}

function found(typed) {
  const { row, whole } = lookUp(typed, data);
  return { row, typed: whole ? null : typed };
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const step = address.has("step") ? Number(address.get("step")) : NaN;
  const frame = least([...data.steps.keys()], (index) => Math.abs(data.steps[index].at - step)) ?? lastFrame;
  pause();
  return choose({ frame, ...(address.get("context") ? found(address.get("context")) : { row: 0 }) });
}

function pause() {
  playing = null;
  if (play) play.textContent = "Play";
}

async function replay() {
  const turn = (playing = Symbol());
  play.textContent = "Pause";
  for (let frame = chosen.frame < lastFrame ? chosen.frame + 1 : 0; playing === turn; frame++) {
    if (frame === lastFrame) pause();
    await pick({ frame });
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done, 220))); // once it is on the screen
  }
}

// Whatever sets the step by hand stops the replay.
function goTo(frame) {
  pause();
  pick({ frame });
}

function suggest() {
  const typed = search.value === nameOf(data.rows[chosen.row]) ? "" : search.value;
  const buttons = suggestions(typed, data, data.gridRows).map((row) => {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "token" });
    button.textContent = nameOf(data.rows[row]);
    button.addEventListener("click", () => lookAt({ row }));
    return button;
  });
  menu.lastElementChild.replaceChildren(...buttons);
  menu.hidden = false;
}

function lookAt(change) {
  search.focus({ preventScroll: true });
  menu.hidden = true;
  pick(change);
  byId("row").scrollIntoView();
}

function describe(element) {
  const word = wordOf(element);
  const surprise = now(word.surprise);
  const place = `“${word.token}” after “${word.after}”`;
  const samples = element.closest(".samples");
  if (samples) return `${place}\n${word.new ? samples.dataset.new : samples.dataset.known}`;
  const cost = surprise === null ? "probability 0" : `surprise ${surprise.toFixed(2)} nats`;
  return `${place}\n${cost}${word.unknown ? "\nunknown to the model" : ""}`;
}

async function draw(element) {
  const chart = data.charts[element.dataset.chart];
  const spec = { ...chart, config, width: "container", autosize: { type: "fit-x", contains: "padding", resize: true } };
  const { view } = await vegaEmbed(element, spec, { renderer: "svg", actions: false, tooltip: false });
  views.push({ view, names: (chart.params ?? []).map(({ name }) => name) });
  const marks = () => all(".role-mark > [aria-label]", element);
  if (!marks().length) return;
  makePointable(element, {
    marks,
    figures: (mark) => mark.getAttribute("aria-label"),
    choose({ __data__: { datum } }) {
      if ("row" in datum) pick({ row: datum.row });
      if ("choice" in datum) goTo(datum.choice);
    },
  });
}

play?.addEventListener("click", () => (playing ? pause() : replay()));
slider?.addEventListener("pointerdown", pause);
slider?.addEventListener("input", () => goTo(Number(slider.value)));
dial.addEventListener("pointerdown", pause);
dial.addEventListener("input", () => {
  pause();
  chosen.p = Number(dial.value);
  show();
});
for (const element of all("[data-step]")) {
  element.addEventListener("click", () => goTo(data.steps.findIndex(({ at }) => at === Number(element.dataset.step))));
}
for (const element of all("[data-view]")) {
  element.addEventListener("click", () => byId(element.dataset.view).scrollIntoView());
}
for (const element of all("[data-passage]")) {
  const marks = () => all("[data-word]", element);
  makePointable(element, { marks, inOrder: true, figures: describe, choose: (mark) => pick({ row: wordOf(mark).row }) });
}

search.addEventListener("focus", () => search.select());
for (const type of ["focus", "click", "input"]) search.addEventListener(type, suggest);
menu.addEventListener("mousedown", (event) => event.preventDefault()); // Safari would take the focus from the form
search.form.addEventListener("submit", (event) => {
  event.preventDefault();
  lookAt(found(search.value));
});
search.form.addEventListener("focusout", (event) => (menu.hidden ||= !search.form.contains(event.relatedTarget)));
search.form.addEventListener("keydown", (event) => {
  const stops = [search, ...all("button", menu)];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step && event.key !== "Escape") return;
  event.preventDefault();
  stops[step ? stops.indexOf(event.target) + step : 0]?.focus({ preventScroll: true });
  menu.hidden = !step;
});
addEventListener("hashchange", followAddress);

followAddress();
for (const element of all("[data-chart]")) await draw(element);
await show();
document.body.dataset.ready = "";
