// Draw the charts, and keep them and the sentences in step with the controls. The model's figures are all recorded.

const data = JSON.parse(document.getElementById("data").textContent);
const [play, slider, menu, dial] = ["play", "step", "context", "p"].map((id) => document.getElementById(id));
const all = (selector) => [...document.querySelectorAll(selector)];
const chosen = { frame: data.steps.length - 1, row: 0, p: 1 };
const views = [];

const font = getComputedStyle(document.body).fontFamily;
const config = {
  font,
  background: "transparent",
  view: { stroke: null },
  title: { anchor: "start", fontSize: 17, fontWeight: 600, color: "#1c2430", offset: 10 },
  axis: { labelFontSize: 14, titleFontSize: 14, titleFontWeight: 400, titleColor: "#525c6b", gridColor: "#e8ebef" },
  legend: { labelFontSize: 14, columnPadding: 16, rowPadding: 4 },
};

function show() {
  const { frame, row, p } = chosen;
  const figures = {
    ...data.steps[frame],
    ...data.rows[row],
    learned: data.learned[frame][row],
    p: p.toFixed(3),
    surprise: Math.abs(Math.log(p)).toFixed(3),
    push: (p - 1).toFixed(3).replace("-", "−"),
  };
  for (const element of all("[data-live]")) element.textContent = figures[element.dataset.live];
  for (const element of all("[data-row]")) element.classList.toggle("chosen", Number(element.dataset.row) === row);
  if (slider) slider.value = frame;
  slider?.setAttribute("aria-valuetext", `step ${figures.step}`);
  menu.selectedIndex = row;
  dial.value = p;
  const signals = { step: figures.at, context: row, p };
  return Promise.all(
    views.map(({ view, names }) => {
      for (const name of names) if (name in signals) view.signal(name, signals[name]);
      return view.runAsync();
    }),
  );
}

function choose(change) {
  Object.assign(chosen, change);
  chosen.p = Math.max(Number(data.learned[chosen.frame][chosen.row]) || 0, Number(dial.min));
  return show();
}

async function replay() {
  if (play.classList.toggle("playing") && chosen.frame === data.steps.length - 1) chosen.frame = -1;
  const turn = (replay.turn = Symbol()); // a later press ends this loop
  play.textContent = "Pause";
  while (turn === replay.turn && play.classList.contains("playing") && chosen.frame < data.steps.length - 1) {
    await Promise.all([choose({ frame: chosen.frame + 1 }), new Promise((resolve) => setTimeout(resolve, 250))]);
  }
  if (turn !== replay.turn) return;
  play.classList.remove("playing");
  play.textContent = "Play";
}

async function draw(element) {
  const chart = data.charts[element.dataset.chart];
  const spec = { ...chart, config, width: "container", autosize: { type: "fit-x", contains: "padding", resize: true } };
  const { view } = await vegaEmbed(element, spec, { renderer: "svg", actions: false });
  view.addEventListener("click", (_, item) => {
    if (item?.datum?.row !== undefined) choose({ row: item.datum.row });
  });
  views.push({ view, names: (chart.params ?? []).map(({ name }) => name) });
}

play?.addEventListener("click", replay);
slider?.addEventListener("input", () => choose({ frame: Number(slider.value) }));
menu.addEventListener("change", () => choose({ row: menu.selectedIndex }));
dial.addEventListener("input", () => {
  chosen.p = Number(dial.value);
  show();
});
for (const element of all("[data-row]")) {
  element.addEventListener("click", () => choose({ row: Number(element.dataset.row) }));
}

choose({});
for (const element of all("[data-chart]")) await draw(element);
await show();
document.body.dataset.ready = "";
