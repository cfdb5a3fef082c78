const charts = JSON.parse(document.getElementById("charts").textContent);
const NARROW_PX = 760;
const FINGER_PX = 28;

async function embed(holder, spec) {
  holder.view?.finalize();
  holder.view = (await vegaEmbed(holder, spec, { actions: false, renderer: "svg" })).view;
  return holder.view;
}

// A chart is laid out again for a narrow screen: scaled down, its text could not be read.
function fitted(id, spec) {
  const room = document.getElementById(id).clientWidth;
  if (spec.usermeta?.narrow) return room < NARROW_PX ? { ...spec.usermeta.narrow, datasets: spec.datasets } : spec;
  return spec.width ? { ...spec, width: room, autosize: { type: "fit-x", contains: "padding" } } : spec;
}

const drawers = Object.entries(charts).map(([id, spec]) => () => embed(document.getElementById(id), fitted(id, spec)));

// A finger cannot hover, nor hit a point: a tap tells of the nearest, under the chart.
function tell(holder, { clientX, clientY }) {
  const distance = (dot) => {
    const box = dot.getBoundingClientRect();
    return Math.hypot(box.x + box.width / 2 - clientX, box.y + box.height / 2 - clientY);
  };
  const dots = [...holder.querySelectorAll(".mark-symbol path")].filter((dot) => dot.__data__?.tooltip);
  const [nearest] = dots.map((dot) => [distance(dot), dot]).filter(([far]) => far < FINGER_PX).sort((a, b) => a[0] - b[0]);
  const { tooltip, datum } = nearest?.[1].__data__ ?? { tooltip: "" };
  holder.nextElementSibling.textContent = typeof tooltip === "string" ? tooltip
    : Object.entries(tooltip).map(([name, text]) => `${name}: ${text}`).join(". ");
  if (datum) holder.dispatchEvent(new CustomEvent("tapped", { detail: datum }));
}

for (const holder of document.querySelectorAll(".chart")) {
  holder.after(Object.assign(document.createElement("p"), { className: "tapped", role: "status" }));
  holder.addEventListener("click", (event) => tell(holder, event));
  // With Shift held, a Mac turns the wheel sideways.
  holder.addEventListener("wheel", (event) => {
    if (!event.shiftKey || event.deltaY || !event.deltaX) return;
    event.preventDefault();
    event.stopPropagation();
    const { clientX, clientY, deltaX, deltaMode } = event;
    event.target.dispatchEvent(new WheelEvent("wheel",
      { clientX, clientY, deltaMode, deltaY: deltaX, shiftKey: true, bubbles: true, cancelable: true }));
  }, { capture: true, passive: false });
}

// Every row of tabs switches every part that is about one design.
for (const tab of document.querySelectorAll("button[data-show]")) {
  tab.addEventListener("click", () => {
    const before = tab.getBoundingClientRect().top;
    for (const part of document.querySelectorAll("[data-design]")) {
      part.hidden = part.dataset.design !== tab.dataset.show;
    }
    for (const other of document.querySelectorAll("button[data-show]")) {
      other.setAttribute("aria-pressed", other.dataset.show === tab.dataset.show);
    }
    window.scrollBy(0, tab.getBoundingClientRect().top - before);
  });
}

// Paper cannot be clicked open.
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...closed, ...document.querySelectorAll("details:not([open])")];
  for (const one of closed) one.open = true;
});
addEventListener("afterprint", () => { for (const one of closed.splice(0)) one.open = false; });

let drawnAt = 0;
async function drawCharts() {
  if (Math.abs(innerWidth - drawnAt) < 40 || matchMedia("print").matches) return;
  drawnAt = innerWidth;
  await Promise.all(drawers.map((one) => one()));
  document.body.dataset.charts = "drawn";
}
addEventListener("DOMContentLoaded", drawCharts);
addEventListener("resize", () => { clearTimeout(drawCharts.waiting); drawCharts.waiting = setTimeout(drawCharts, 200); });
