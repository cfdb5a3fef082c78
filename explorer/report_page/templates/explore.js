// The controls, the list and the side-by-side view. Names are only ever set as text.
const { sign, usd: rate } = live.currency;
const ROWS_AT_FIRST = 12;
const byId = (id) => document.getElementById(id);
const state = { opened: [], more: false };

function element(tag, properties, ...children) {
  const { dataset, ...others } = properties;
  const made = Object.assign(document.createElement(tag), others);
  Object.assign(made.dataset, dataset);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

const digits = (value) => value.toLocaleString("en-US",
  Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const whole = (value) => Math.round(value).toLocaleString("en-US");
const percent = (share) => (share > 0.99 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`);
const change = (share) => (Math.abs(share) < 5e-4 ? "" : `${share > 0 ? "+" : ""}${(100 * share).toFixed(Math.abs(share) < 0.1 ? 1 : 0)}%`);

function money(dollars) {
  if (!dollars) return `${sign}0`;
  const amount = Math.abs(dollars) / rate;
  const [scale, letter] = [[1e12, "T"], [1e9, "B"], [1e6, "M"], [1e3, "k"], [1, ""]]
    .find(([least]) => least === 1 || Number(amount.toPrecision(3)) >= least);
  return `${dollars < 0 ? "-" : ""}${sign}${digits(amount / scale)}${letter}`;
}

// A quantile that has moved is only scaled with its nominal value.
const isScaled = (row, at) => live.columns[at].name !== live.columns[at].plain && row.values[at] !== row.design.values[at];
const textOf = (row, at) => (live.columns[at].money ? `${isScaled(row, at) ? "≈" : ""}${money(row.values[at])}` : row.design.texts[at]);
const figure = (text, dataset = {}) => element("td", { className: "figure", dataset }, text);
const tag = (text, className = "") => element("span", { className: `tag ${className}` }, text);
const table = (className, headings, rows) => element("table", { className },
  headings && element("tr", {}, ...headings.map((text, at) => element("th", { className: at ? "figure" : "" }, text))),
  ...rows);

// Each field: its key, the factor from what is typed, and the least and the most that it may be.
const fields = [];

function field(parent, id, label, factor, value, [least, most], put) {
  const shown = Number.isFinite(value) ? String(Number((value / factor).toPrecision(7))) : "";
  const input = element("input", { id, type: "number", step: "any", inputMode: "decimal", defaultValue: shown });
  Object.assign(input, { min: least, placeholder: Number.isFinite(most) || put.needed ? "" : "no limit" }, Number.isFinite(most) && { max: most });
  fields.push({ input, factor, value, put, label });
  byId(parent).append(element("label", {}, element("span", {}, label), input));
}

function buildControls() {
  const needed = (put) => Object.assign(put, { needed: true });
  const vendors = [...new Set(live.designs.map((design) => design.vendor))];
  for (const vendor of vendors.length > 1 ? vendors : []) {
    const box = element("input", { type: "checkbox", name: "vendor", value: vendor, defaultChecked: true });
    byId("vendors").append(element("label", { className: "choice" }, box, ` ${vendor}`));
  }
  const unit = sign.trim();
  maxima.forEach(({ column, value }, at) => {
    const { plain, title, money: isMoney } = live.columns[place[column]];
    const [id, name, shown, factor] = isMoney ? ["budget", "Budget", `million ${unit}`, 1e6 * rate] : ["power", "Power", "kW", 1];
    const label = `${column === plain && column !== "purchase_usd" ? name : `${name}: ${title}`}, ${shown}`;
    field("narrow", byId(id) ? `${id}-${at}` : id, label, factor, value, [0, Infinity], (given, x) => { given.maxima[at] = x; });
  });
  if (live.inexact.length) return;
  live.prices.forEach((price, at) => field("prices", `price-${at}`, `${price.label}, ${unit}`, rate, price.usd, [1, Infinity],
    needed((given, x) => { given.prices[at] = x; })));
  field("prices", "power-price", `Power, ${unit} for a kWh`, rate, START.powerUsd, [0, Infinity], needed((given, x) => { given.powerUsd = x; }));
  if (live.use_is_given) field("prices", "use", "Time with work, %", 0.01, START.use, [1, 100], needed((given, x) => { given.use = x; }));
}

function read() {
  const given = { ...START, prices: [...START.prices], maxima: [] };
  const faults = [];
  for (const { input, factor, value, put, label } of fields) {
    const sound = input.validity.valid && (input.value !== "" || !put.needed);
    input.setAttribute("aria-invalid", !sound);
    if (!sound) faults.push(`“${label}” needs a number from ${input.min}${input.max && ` to ${input.max}`}; the run's own is used.`);
    put(given, !sound || input.value === input.defaultValue ? value : input.value === "" ? Infinity : input.valueAsNumber * factor);
  }
  given.without = [...document.querySelectorAll("input[name=vendor]:not(:checked)")].map((box) => box.value);
  byId("faults").textContent = faults.join(" ");
  return given;
}

function sentence({ rows, chosen }) {
  if (!chosen) return "No design here is within these limits.";
  const { design, odds } = chosen;
  const figures = [...new Set([place[live.budget], ...objectives])].map((at) => `${live.columns[at].title}: ${textOf(chosen, at)}.`);
  const limited = live.has_limits || odds < 1 || byId("budget").value || byId("power").value;
  const lead = design.id === live.recommended ? "The choice is the recommended design" : "The choice is now";
  return [
    `${lead}: ${design.about}.`, ...figures,
    limited && `Its chance of staying within the limits is ${percent(odds)}${odds < live.advice.confidence ? ", which is too low to sign" : ""}.`,
    design.maturity ? "It cannot be bought today." : "",
    chosen.values[place.rent_tco_usd] < chosen.values[place.tco_usd] ? "Renting would cost less over its life." : "",
    limited && `Designs here that meet the limits: ${whole(rows.length)}.`,
  ].filter(Boolean).join(" ");
}

function toggle(id, shows = true) {
  state.opened = state.opened.includes(id) ? state.opened.filter((one) => one !== id) : [...state.opened, id].slice(-2);
  draw();
  document.querySelector(`#designs [data-id="${id}"] button`)?.focus({ preventScroll: true });
  if (shows && state.opened.includes(id)) byId("opened").scrollIntoView();
}

function listRow(row, columns, chosen) {
  const { design } = row;
  const isOpen = state.opened.includes(design.id);
  const button = element("button", { type: "button", onclick: () => toggle(design.id) },
    isOpen ? "Close" : state.opened.length ? "Compare" : "Open");
  button.setAttribute("aria-pressed", isOpen);
  return element("tr", { dataset: { id: design.id } },
    element("td", { className: "about" }, design.number && element("b", {}, `${design.number} `), design.about, " ",
      row === chosen && tag("the choice", "recommended"), " ", row.front && tag("on the front"), " ",
      design.maturity > 0 && tag("not on sale", "announced"), " ", live.prices[design.price].quoted && tag("quoted price")),
    ...columns.map((at) => figure(textOf(row, at), { label: live.columns[at].title, column: live.columns[at].name, value: row.values[at] })),
    figure(percent(row.odds), { label: "Within limits" }), element("td", { className: "action" }, button));
}

function list({ rows, chosen }) {
  const columns = [...new Set([...objectives.slice(0, 3), place[live.budget], place.tco_usd, place.power_kw])];
  const ranked = [...new Set([chosen, ...rows.filter((one) => one.front), ...rows])].filter(Boolean);
  const shown = state.more ? ranked : ranked.slice(0, ROWS_AT_FIRST);
  const headings = ["Design", ...columns.map((at) => live.columns[at].title), "Within limits", ""];
  byId("designs").replaceChildren(table("stacked", headings, shown.map((row) => listRow(row, columns, chosen))));
  Object.assign(byId("more"), { hidden: ranked.length <= ROWS_AT_FIRST, textContent: state.more ? "Show fewer" : `Show all ${ranked.length}` });
}

function billOf(row) {
  const lines = row.design.bill.map(([item, count, each, basis]) => [live.texts[item], count, each, live.texts[basis]]);
  const moved = row.values[place.capex_usd] - row.design.values[place.capex_usd];
  if (Math.abs(moved) >= 1) lines.push(["Your change of price, and what follows from it", 1, moved, "your figure"]);
  const rows = lines.map(([item, count, each, basis]) => element("tr", {},
    element("td", { className: "about" }, item, " ", tag(basis, basis === "quoted" ? "" : "basis")),
    figure(whole(count), { label: "Count" }), figure(whole(each / rate), { label: "Each" }), figure(whole((count * each) / rate), { label: "Total" })));
  const total = lines.reduce((sum, [, count, each]) => sum + count * each, 0);
  const owned = total - row.values[place[live.budget]];
  return [element("h4", { className: "total" }, `The bill: ${sign}${whole(total / rate)}`),
    live.budget !== "capex_usd" && element("p", {}, `Of that, ${money(owned)} is the worth of what you own already, at these prices. `
      + `The new money is ${money(row.values[place[live.budget]])}.`),
    table("stacked", ["Item", "Count", `Each, ${sign}`, `Total, ${sign}`], rows)];
}

function partsOf(row) {
  const moved = row.values[place.capex_usd] - row.design.values[place.capex_usd];
  return row.design.parts.flatMap(([title, unit, sent]) => {
    const parts = sent.map(([name, value]) => [live.texts[name], value]);
    if (unit === "USD" && Math.abs(moved) >= 1) parts.push(["Your change of price", moved]);
    const total = parts.reduce((sum, [, value]) => sum + value, 0);
    const amount = (value) => (unit === "USD" ? money(value) : `${digits(value)} ${unit}`);
    const rows = parts.filter(([, value]) => Math.abs(value) >= 5e-4 * total).map(([name, value]) => {
      const bar = element("div", { className: value < 0 ? "bar negative" : "bar" });
      bar.style.width = `${100 * Math.min(Math.abs(value / total), 1)}%`;
      return element("tr", {}, element("td", {}, name), element("td", { className: "track" }, bar), figure(amount(value)));
    });
    return [element("h4", {}, `${live.texts[title]}: ${amount(total)}`), table("bars", null, rows)];
  });
}

function opened({ all }) {
  const rows = state.opened.map((id) => all.find((one) => one.design.id === id));
  const letters = rows.map((_, at) => "AB"[at]);
  const figures = live.columns.map((column, at) => element("tr", {}, element("td", {}, column.title),
    ...rows.map((row) => figure(textOf(row, at), { column: column.name, value: row.values[at] })),
    rows.length > 1 && figure(rows[0].values[at] ? change(rows[1].values[at] / rows[0].values[at] - 1) : "")));
  const heading = (row, at) => element("p", {}, element("b", {}, `${letters[at]}: ${row.design.about} `),
    element("code", {}, row.design.id), " ", !row.within && tag("outside your limits", "infeasible"), " ",
    element("button", { type: "button", onclick: () => toggle(row.design.id) }, "Close"));
  byId("opened").replaceChildren(...(rows.length ? [
    element("div", { className: "card" }, ...rows.map(heading), table("values", ["", ...letters, ...(rows.length > 1 ? ["B against A"] : [])], figures)),
    element("div", { className: "grid fit" }, ...rows.map((row, at) =>
      element("div", { className: "card long" }, element("h3", {}, `${letters[at]}: ${row.design.about}`), ...partsOf(row), ...billOf(row)))),
  ] : []));
}

function pointsOf({ rows, chosen }) {
  const [x, y] = live.chart.usermeta.columns;
  const shown = (row, at) => row.values[at] / (live.columns[at].money ? rate : 1);
  return rows.map((row) => ({
    x: shown(row, x), y: shown(row, y), part: row.design.part, front: row.front, chosen: row === chosen, open: row.design.id,
    tip: `${row.design.about}. ${[x, y].map((at) => `${live.columns[at].title}: ${textOf(row, at)}`).join(". ")}`,
  })).sort((a, b) => a.chosen - b.chosen || a.front - b.front);
}

function draw() {
  const found = answer(read());
  byId("choice").textContent = sentence(found);
  byId("choice").dataset.id = found.chosen?.design.id ?? "";
  list(found);
  opened(found);
  byId("moved").style.visibility = found.rows.length ? "" : "hidden";
  return found.rows.length && state.view?.data("points", pointsOf(found)).runAsync();
}

buildControls();
byId("controls").addEventListener("input", draw);
byId("controls").addEventListener("submit", (event) => event.preventDefault());
byId("controls").addEventListener("reset", () => setTimeout(draw));
byId("more").addEventListener("click", () => { state.more = !state.more; draw(); });
byId("moved").addEventListener("tapped", ({ detail }) => { if (!state.opened.includes(detail.open)) toggle(detail.open, false); });
for (const link of document.querySelectorAll("a[data-open]")) {
  if (!live.designs.some((design) => design.id === link.dataset.open)) link.remove();
  link.addEventListener("click", () => { if (!state.opened.includes(link.dataset.open)) toggle(link.dataset.open); });
}
draw();
drawers.push(async () => {
  const datasets = { points: pointsOf({ rows: answer(START).all }) };  // so that no scale starts empty
  state.view = await embed(byId("moved"), { ...live.chart, datasets, width: byId("moved").clientWidth });
  await draw();
});
