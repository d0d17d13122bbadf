// The limits that break by the target, each with the first rank count that breaks it.

const limits = report.limits.map((limit, index) => ({ ...limit, card: byId("limits").children[index] }));
for (const limit of limits) showEvidence(limit.card, sourceOf(limit));

function breaksAt(limit, point, doubt = 1) {
  return Math.abs(formula(limit.form)(point)) * doubt > limit.limit + 1e-3
    && limit.conditions.every((condition) => formula(condition)(point) > 0.5);
}

function firstRankCount(limit) {
  if (isOriginal(target.point)) return limit.first;
  if (!breaksAt(limit, target.point, limit.doubt)) return null;
  const axis = axes.find((each) => each.name === "p");
  let [sound, broken] = [0, Math.round(target.point.p)];
  while (broken - sound > Math.max(1, broken * 1e-12)) {
    const middle = Math.ceil((sound + broken) / 2);
    if (breaksAt(limit, axis ? alongTarget(axis, middle) : { ...target.point, p: middle })) broken = middle;
    else sound = middle;
  }
  return broken;
}

function drawLimits() {
  for (const limit of limits) {
    const first = (limit.now = firstRankCount(limit));
    limit.card.hidden = !first;
    const when = first === 1 ? "even on one rank" : `at ${first?.toLocaleString("en")} ranks`;
    limit.card.querySelector(".why").textContent = `${limit.claim[0].toUpperCase()}${limit.claim.slice(1)} ${when}.`;
  }
  byId("limits").append(...limits.toSorted((a, b) => (a.now ?? 1e99) - (b.now ?? 1e99)).map((limit) => limit.card));
  byId("limit-section").hidden = !limits.some((limit) => limit.now);
}
