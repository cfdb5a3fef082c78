// The designs under a reader's prices and limits. The model is not here: explorer/analysis/repricing.py
// says what the coefficients are.
const live = JSON.parse(document.getElementById("live").textContent);
const place = Object.fromEntries(live.columns.map((column, at) => [column.name, at]));
const objectives = live.columns.flatMap((column, at) => (column.sense ? [at] : []));
const plainOf = (name) => live.columns[place[name]].plain;
// What a reader can move: each of the file's maxima of the budget and the power, on whatever quantile.
const maxima = [live.budget, "power_kw"].flatMap((column) => {
  const own = live.limits.filter((one) => one.side === "max" && plainOf(one.column) === column);
  return own.length ? own : [{ column, side: "max", value: Infinity }];
});

const START = {
  prices: live.prices.map((price) => price.usd),
  powerUsd: live.power_usd,
  use: live.use,
  maxima: maxima.map((one) => one.value),
  without: [],
};

function summed(design, column, given) {
  const { nodes } = live.prices[design.price];
  const price = given.prices[design.price];
  const terms = [1, given.powerUsd].flatMap((by) => [by, by * given.use, by / given.use]);
  const first = price < nodes[1] ? 0 : 1;
  const [low, high] = [first, first + 1].map((node) =>
    design.terms[column][node].reduce((sum, coefficient, at) => sum + coefficient * terms[at], 0));
  return low + ((high - low) * (price - nodes[first])) / (nodes[first + 1] - nodes[first]);
}

// A quantile keeps its ratio to the nominal value.
function valuesOf(design, given) {
  return live.columns.map(({ plain }, at) => {
    if (!(plain in design.terms)) return design.values[at];
    const [before, after] = [START, given].map((one) => summed(design, plain, one));
    return before ? design.values[at] * (after / before) : after;
  });
}

const limitsOf = (given) => [
  ...live.limits.filter((one) => !maxima.includes(one)),
  ...maxima.map((one, at) => ({ ...one, value: given.maxima[at] })),
];

const meets = (limit, value) => (limit.side === "max" ? value <= limit.value : value >= limit.value);

// The share of the draws that meet every limit. Those that break another limit were not sent.
function shareWithin(design, given) {
  design.steps ??= Object.fromEntries(Object.entries(design.draws).map(([column, text]) =>
    [column, Int8Array.from(atob(text), (letter) => letter.charCodeAt(0))]));
  const held = limitsOf(given).map((limit) => {
    const plain = plainOf(limit.column);
    const nominal = plain in design.terms ? summed(design, plain, given) : design.values[place[plain]];
    return (draw) => meets(limit, nominal * Math.exp(live.draws.step * design.steps[plain][draw]));
  });
  return design.steps.power_kw.filter((_, draw) => held.every((holds) => holds(draw))).length / live.draws.count;
}

function scored(design, given) {
  const values = valuesOf(design, given);
  const share = shareWithin(design, given);
  design.share ??= shareWithin(design, START);
  const odds = share === design.share ? design.odds : share;  // the draws were rounded, and the run's are exact
  const costs = objectives.map((at) => live.columns[at].sense * values[at]);
  const term = live.rule.name === "value" ? (cost) => Math.sign(cost) * Math.log(Math.abs(cost) || 1e-300) : (cost) => cost;
  return {
    design, values, costs, odds,
    within: odds >= live.least_odds && !given.without.includes(design.vendor)
      && limitsOf(given).every((limit) => meets(limit, values[place[limit.column]])),
    standing: [
      design.maturity,
      Math.max(live.advice.confidence - odds - 1e-12, 0),
      costs.reduce((sum, cost, at) => sum + live.rule.weights[at] * term(cost), 0),
      ...costs,
    ],
  };
}

const byStanding = (a, b) => a.standing.map((value, at) => value - b.standing[at]).find(Boolean) ?? 0;
const dominates = (a, b) => a.costs.every((cost, at) => cost <= b.costs[at]) && a.costs.some((cost, at) => cost < b.costs[at]);
const gapsOf = (one, base) => one.costs.map((cost, at) => (cost - base.costs[at]) / (Math.abs(base.costs[at]) || 1));
const behind = (one, best) => Math.max(...gapsOf(one, best).filter((_, at) => live.rule.weights[at]));
const { margin } = live.advice;

// As good on the one goal, and clearly better on the rest.
function winsTheTie(one, base) {
  const gaps = gapsOf(one, base);
  const rest = gaps.filter((_, at) => !live.rule.weights[at]);
  return Math.abs(behind(one, base)) <= margin && rest.some((gap) => gap < -margin) && rest.every((gap) => gap <= margin);
}

const within = (all) => all.filter((one) => one.within).sort(byStanding);
const atStart = within(live.designs.map((design) => scored(design, START)));
const recommendedAtStart = atStart.find((one) => one.design.id === live.recommended);
// The sweep knew of these, and had its reasons: their departures earn too little, or their lead is unproven.
const passedOver = new Set(atStart.filter((one) => recommendedAtStart && winsTheTie(one, recommendedAtStart)).map((one) => one.design));
const slack = Math.max(recommendedAtStart ? behind(recommendedAtStart, atStart[0]) : 0, margin) + 1e-9;

// What is on sale, then what is sure enough, then the run's rule. A departure from the reference design must
// earn the margin, and so must a change from the recommended design.
function choose(rows) {
  const peers = rows.filter((one) => one.standing[0] === rows[0].standing[0] && one.standing[1] === rows[0].standing[1]);
  const recommended = peers.find((one) => one.design.id === live.recommended);
  const holds = recommended && behind(recommended, rows[0]) <= slack
    && !peers.some((one) => winsTheTie(one, recommended) && !passedOver.has(one.design));
  if (holds) return recommended;
  const best = peers.find((one) => one.design.price !== rows[0].design.price && winsTheTie(one, rows[0])) ?? rows[0];
  const plainer = peers.filter((one) => one.design.price === best.design.price
    && Math.max(...gapsOf(one, best)) < margin * (best.design.departures - one.design.departures));
  return plainer.sort((a, b) => a.design.departures - b.design.departures)[0] ?? best;
}

function answer(given) {
  const all = live.designs.map((design) => scored(design, given));
  const rows = within(all);
  for (const one of rows) one.front = !rows.some((other) => other.design.maturity <= one.design.maturity && dominates(other, one));
  return { all, rows, chosen: rows.length ? choose(rows) : null };
}
