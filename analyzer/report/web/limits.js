// What breaks at a target that the reader has moved. The cards were written for the report's own.

/** The fewest ranks, up to the target's, at which a value passes a limit, with the sizes as the target gives them. */
function firstPast(valueAt, limit) {
  let [low, high] = [0, Math.ceil(target.point[mainAxis.name])];
  for (let step = 0; high - low > 1 && step < 120; step++) {
    const middle = Math.floor((low + high) / 2);
    if (valueAt(alongTarget(mainAxis, middle)) > limit) high = middle;
    else low = middle;
  }
  return high;
}

const passing = (valueAt, limit) =>
  mainAxis?.isRanks ? `, from about ${firstPast(valueAt, limit).toLocaleString("en")} ranks on` : "";

/** Gives whether the limit is known to be passed at the target. */
function drawLimit({ card, breach, isFailedRun }) {
  const why = card.querySelector(".why");
  why.dataset.own ??= why.textContent;
  card.classList.remove("holds");
  why.textContent = why.dataset.own;
  if (isOriginal(target.point) || isFailedRun) return true;
  const here = pointText(target.point), valueAt = breach && ((point) => Math.abs(modelValue(breach, point)));
  if (!breach || !Number.isFinite(valueAt(target.point))) {
    why.textContent = `This was found for ${pointText(report.at)}, and is not worked out for ${here}. ${why.dataset.own}`;
    return false;
  }
  const { what, expr, limit, unit } = breach, value = valueAt(target.point);
  const shown = (each) => (unit ? amount(each, unit) : Math.round(each).toLocaleString("en"));
  why.textContent = `At ${here}, ${what} (${expr}) is ${shown(value)}. That `
    + (value > limit ? `passes ${shown(limit)}${passing(valueAt, limit)}.` : `is within the limit of ${shown(limit)}.`);
  card.classList.toggle("holds", value <= limit);
  return value > limit;
}

/** The line that holds most of a rank's peak at the target. */
function largestHolder(total) {
  if (isOriginal(target.point)) return total.holders[0];
  const size = (holder) => modelValue(holder, target.point) || 0;
  return total.holders.reduce((most, holder) => (size(holder) > size(most) ? holder : most), total.holders[0]);
}

function drawLimits(limits) {
  const isTold = limits.filter(drawLimit).some((limit) => limit.rule === "memory");
  const total = report.totals.find(({ unit }) => unit === "memory"), limit = report.memoryLimit;
  const peak = total && predict(total.model, target.point, total);
  const needsCard = !isOriginal(target.point) && !isTold && peak?.value > limit;
  byId("memory-card")?.remove();
  if (needsCard) {
    const holder = largestHolder(total);
    byId("limit-section").append(html("article", { id: "memory-card", class: "limit-card" }, html("h3", {}, "memory"), html("p", {},
      `At ${pointText(target.point)}, a rank holds ${amount(peak.value, "memory")}. That passes ${amount(limit, "memory")}`,
      `${passing((point) => modelValue(total.model, point), limit)}.`, holder && ` The largest part is from ${holder.place}.`)));
  }
  byId("limit-section").hidden = !needsCard && !limits.length;
}
