// The heat map, the speedup curves and the bars of outcomes. A cell or a bar filters the list.

const LINE_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8a6bbe", "#888888"];
const DASHES = ["", "7 3", "2 3"];

// Beyond the palette, hues are spread by the golden angle, and the lines are dashed as well.
const lineStyle = (at) => ({
  stroke: LINE_COLOURS[at] ?? `hsl(${(at * 137.508 + 60) % 360} 60% 45%)`,
  "stroke-dasharray": DASHES[Math.floor(at / LINE_COLOURS.length) % DASHES.length],
});

function filterButton(series, filters, properties, ...children) {
  const onclick = () => showOnly({ model: data.entrants[series], platform: data.targets[series], ...filters });
  return element("button", { onclick, ...properties }, ...children);
}

function drawHeat() {
  const scores = data.heat
    .map(([series, category, score, scored, missing, unjudged]) => ({ series, category, score, scored, missing, unjudged }))
    .filter(({ series }) => isChosen("heat-model", data.entrants[series]));
  const columns = [...new Set(scores.map(({ series }) => series))]
    .sort((one, other) => byName(data.targets[one], data.targets[other]) || one - other);
  const cell = (category, series) => {
    const found = scores.find((one) => one.category === category && one.series === series);
    if (!found) return element("td", {});
    const gaps = ["missing", "unjudged"].filter((gap) => found[gap]).map((gap) => element("small", {}, `${found[gap]} ${gap}`));
    const text = found.score == null ? "no score" : `${percent(found.score)} of ${found.scored}`;
    const style = `background: color-mix(in srgb, var(--heat) ${100 * found.score}%, var(--shade))`;
    return element("td", { style }, filterButton(series, { category }, {}, text, ...gaps));
  };
  byId("heat").closest(".pair").classList.toggle("wide", columns.length > 5);
  byId("heat").replaceChildren(
    element("thead", {}, element("tr", {}, element("th", {}, "Category"),
      ...columns.map((series) => element("th", {},
        ...breakable(data.entrants[series]), element("small", {}, data.targets[series]))))),
    element("tbody", {}, ...distinct(scores.map(({ category }) => category)).map((category) =>
      element("tr", {}, element("th", {}, category), ...columns.map((series) => cell(category, series))))),
  );
}

function drawCurves() {
  const curves = Object.entries(data.curves).filter(([series]) => isChosen("curve-platform", data.targets[series]));
  if (!curves.length) {
    byId("curves").replaceChildren(shape("text", { x: 0, y: 30 }, "Nothing in this report was timed."));
    return;
  }
  const [left, right, top, bottom] = [40, 545, 10, 235];
  const [first, last] = [data.alphas[0], data.alphas.at(-1)].map(Math.log2);
  const highest = Math.max(0.2, Math.ceil(5 * Math.max(...curves.map(([, shares]) => shares[0]))) / 5);
  const x = (alpha) => left + ((right - left) * (Math.log2(alpha) - first)) / (last - first);
  const y = (share) => bottom - ((bottom - top) * share) / highest;
  const parts = [shape("text", { x: (left + right) / 2, y: 266, "text-anchor": "middle" }, "α")];
  for (const share of [0, 1, 2, 3, 4].map((step) => (highest * step) / 4)) {
    parts.push(
      shape("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
      shape("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, `${Math.round(100 * share)}%`),
    );
  }
  for (const alpha of [0.125, 0.25, 0.5, 1, 2, 4, 8]) {
    parts.push(
      shape("line", { x1: x(alpha), x2: x(alpha), y1: top, y2: bottom, class: alpha === 1 ? "even" : "" }),
      shape("text", { x: x(alpha), y: bottom + 16, "text-anchor": "middle" }, `${alpha}×`),
    );
  }
  curves.forEach(([series, shares], at) => {
    const points = shares.map((share, step) => `${x(data.alphas[step])},${y(share)}`).join(" ");
    parts.push(shape("polyline", { points, ...lineStyle(at) }, shape("title", {}, data.entrants[series])));
  });
  byId("curves").replaceChildren(...parts);
  byId("curve-legend").replaceChildren(
    ...curves.map(([series], at) => element("li", {},
      shape("svg", { viewBox: "0 0 22 8" }, shape("polyline", { points: "0,4 22,4", ...lineStyle(at) })),
      data.entrants[series])),
  );
}

function drawOutcomes() {
  const outcomes = Object.keys(OUTCOME_COLOURS).filter((outcome) => Object.values(data.outcomes).some((counts) => counts[outcome]));
  byId("outcome-legend").append(...outcomes.map((outcome) => element("li", {}, swatch(OUTCOME_COLOURS[outcome]), outcome)));
  for (const [series, counts] of Object.entries(data.outcomes)) {
    const pieces = outcomes.filter((outcome) => counts[outcome]).map((outcome) => filterButton(series, { status: outcome }, {
      title: `${counts[outcome]} ${outcome}`,
      style: `flex: ${counts[outcome]} 0 0; background: ${OUTCOME_COLOURS[outcome]}`,
      // An answer that is missing has no row in the list.
      disabled: outcome === "missing",
    }, counts[outcome] > 0.03 * sum(Object.values(counts)) ? counts[outcome] : "\u00a0"));
    byId("outcomes").append(
      element("div", {}, ...breakable(data.entrants[series]), " ", element("small", {}, data.targets[series])),
      element("div", { className: "bar" }, ...pieces));
  }
}

offer("heat-model", data.heat.map(([series]) => data.entrants[series]));
offer("curve-platform", Object.keys(data.curves).map((series) => data.targets[series]));
drawOutcomes();
