// The list of answers and its filters.

const PAGE_ROWS = 100;
const NOT_FAILURES = ["passed", "built", "unjudged", "left_out"];

const candidates = data.candidates
  .map(([address, series, outcome, task, category, sample, status, speedup, roofline, message, tooFast, rulesDiffer], index) => ({
    address, index, outcome, task, category, sample, status, speedup, roofline, message, rulesDiffer,
    model: data.entrants[series],
    platform: data.targets[series],
    // Why its speedup is not to be taken at face value.
    doubt: { left_out: "task left out", low_own_share: "low own share" }[outcome] ?? (tooFast ? "below physical limit" : null),
    words: `${task} ${category} ${data.entrants[series]} ${status} ${message}`.toLowerCase(),
  }))
  .sort((one, other) => byName(one.task, other.task) || byName(one.model, other.model) || one.sample - other.sample);
let matches = [];

function hasStatus(one, status) {
  if (status === "failures") return !NOT_FAILURES.includes(one.outcome);
  if (status === "rules_differ") return one.rulesDiffer;
  return !status || one.outcome === status;
}

function drawList() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const status = byId("status").value;
  const chosen = ["model", "platform", "category"].map((id) => [id, byId(id).value]).filter(([, value]) => value);
  matches = candidates.filter((one) =>
    hasStatus(one, status) && chosen.every(([id, value]) => one[id] === value) && words.every((word) => one.words.includes(word)));
  if (byId("order").value) {
    const rank = (one) => (one.speedup ? (one.doubt ? 1 : 0) : 2);
    matches.sort((one, other) => rank(one) - rank(other) || other.speedup - one.speedup);
  }
  byId("count").textContent = `${matches.length} of ${candidates.length}`;
  byId("candidates").replaceChildren();
  showMore();
}

function rowOf(one) {
  const link = element("a", { href: addressWith({ answer: one.address }) }, ...breakable(one.task));
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go({ answer: one.address });
  };
  return element("tr", { onclick },
    element("td", { className: "task" }, link),
    element("td", {}, ...breakable(one.model)),
    element("td", {}, one.platform),
    element("td", { className: "number sample" }, one.sample),
    element("td", { className: "status" }, swatch(OUTCOME_COLOURS[one.outcome]), one.status, one.doubt && element("mark", {}, one.doubt)),
    element("td", { className: "number" }, one.speedup && `${Number(one.speedup.toPrecision(3))}×`),
    element("td", { className: "number roofline" }, percent(one.roofline)),
    element("td", { className: "message" }, one.message || null));
}

function showMore() {
  const list = byId("candidates");
  list.append(...matches.slice(list.rows.length, list.rows.length + PAGE_ROWS).map(rowOf));
  byId("more").hidden = list.rows.length >= matches.length;
}

offer("model", data.entrants);
offer("platform", data.targets);
offer("category", data.heat.map(([, category]) => category));
offer("status", [...candidates.map(({ outcome }) => outcome), ...Object.values(data.outcomes).flatMap(Object.keys)]
  .filter((outcome) => outcome !== "missing"));
byId("more").onclick = showMore;
