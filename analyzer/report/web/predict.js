// The target scale, and predictions for it. Values are the models' own. Intervals were computed at the report's
// target and at a few landmarks, and are interpolated from those.

const target = { texts: {}, point: report.at };
const parameters = Object.keys(report.at ?? {});
const leaderOf = (name) => axes.find((axis) => axis.name !== name && Math.abs(axis.direction[name]) > 1e-3);
const isAxis = (name) => axes.some((axis) => axis.name === name);
const differs = (point, name) => Math.abs(point[name] - report.at[name]) > 1e-9 * Math.abs(report.at[name]);
const isOriginal = (point) => !parameters.some((name) => differs(point, name));

/** `point` with one axis at `value`, and the parameters that always moved with it. */
function moved(point, axis, value) {
  const factor = value / point[axis.name];
  const entries = parameters.map((name) => [name, point[name] * factor ** axis.direction[name]]);
  return { ...Object.fromEntries(entries), [axis.name]: value };
}

/** The point that a formula for each axis gives. Throws an error that has the `parameter` at fault. */
function resolve(texts, isTyped = false) {
  let point = report.at;
  const done = new Set();
  const settle = (axis, waiting) => {
    if (done.has(axis)) return;
    try {
      if (waiting.includes(axis)) throw new Error(`${axis.name} is defined by itself`);
      const value = formula(texts[axis.name].replace(/^\d{1,3}(,\d{3})+$/, (digits) => digits.replaceAll(",", "")));
      for (const name of value.names) {
        if (!parameters.includes(name)) throw new Error(`${name} is not one of ${parameters.join(", ")}`);
        for (const other of axes.filter((each) => each.direction[name])) settle(other, [...waiting, axis]);
      }
      if (!(value(point) > 0 && value(point) <= 1e30)) throw new Error(`${axis.name} must be above 0, up to 1e30`);
      if (isTyped && axis.isRanks && Math.abs(value(point) - Math.round(value(point))) > 1e-9 * value(point)) {
        throw new Error(`${axis.name} is a number of ranks, and must be whole`);
      }
      point = moved(point, axis, value(point));
    } catch (error) {
      error.parameter ??= axis.name;
      throw error;
    }
    done.add(axis);
  };
  for (const axis of axes) settle(axis, []);
  return point;
}

/** The target, with one axis at `value`; a parameter that is given by a formula follows it. */
function alongTarget(axis, value) {
  try {
    return resolve({ ...target.texts, [axis.name]: String(value) });
  } catch {
    return moved(target.point, axis, value);
  }
}

function modelValue(model, point) {
  try {
    const value = formula(model.expr);
    // The report may have carried the model over to parameters that the runs did not vary.
    model.scale ??= model.at && value(report.at) > 0 ? model.at[0] / value(report.at) : 1;
    return Math.max(value(point), 0) * model.scale;
  } catch {
    return NaN; // a parameter whose name no formula can hold
  }
}

const beyond = (point, axis) =>
  Math.max(Math.log(point[axis.name] / axis.high), Math.log(axis.low / point[axis.name]), 0) || 0;

/** Of the interval's lower (0) or upper (1) side, in logarithms. */
function width(model, point, side) {
  const [exact, inside = exact, ...outside] = model.widths.map((widths) => widths[side]);
  const gain = (where) => Math.hypot(...axes.map((axis, index) => {
    const step = beyond(report.design.landmarks[index + 1], axis) || 1;
    return (Math.max((outside[index] ?? inside) - inside, 0) * beyond(where, axis)) / step;
  }));
  const distance = (where) => Math.hypot(...axes.map((axis) => beyond(where, axis)));
  const reached = distance(report.at) ? Math.min(distance(point) / distance(report.at), 1) : 1;
  return Math.max(inside + gain(point) + reached * (exact - inside - gain(report.at)), Math.min(inside, exact));
}

const refused = (refusal) => ({ value: NaN, low: NaN, high: NaN, refusal });

/** A value with its interval, or a refusal, whose numbers are NaN. Only a cost that is zero has no model. */
function predict(model, point, { refusal, unvaried = [], reach = {} } = {}) {
  if (refusal) return refused(refusal);
  if (!model?.at) return { value: 0, low: 0, high: 0 };
  if (isOriginal(point)) return { value: model.at[0], low: model.at[1], high: model.at[2] };
  const unseen = unvaried.find((name) => differs(point, name));
  if (unseen) return refused(`the runs do not show its growth with ${unseen}`);
  const passed = Object.keys(reach).find((name) => point[name] > reach[name]);
  if (passed) return refused(`the runs do not support a number beyond about ${passed}=${number(reach[passed])}`);
  const value = modelValue(model, point);
  if (!Number.isFinite(value)) return refused("its model has no finite value there");
  return { value, low: value / Math.exp(width(model, point, 0)), high: value * Math.exp(width(model, point, 1)) };
}

/** Orders predictions from the largest down. A refusal has no rank, and follows them all. */
const byCost = (a, b) => !!a?.refusal - !!b?.refusal || b?.value - a?.value || 0;

/** The sum of those that have a number. One that is refused makes it a lower bound. */
function addUp(costs) {
  const known = costs.filter((cost) => cost && !cost.refusal), sum = (end) => known.reduce((a, b) => a + b[end], 0);
  if (!known.length) return costs[0];
  return { value: sum("value"), low: sum("low"), high: sum("high"), isLeast: known.length < costs.length };
}

const costModel = (region) => region.models?.[report.metric];

/** Of all ranks together, in a unit that is the same for every region. NaN for a refusal. */
function meanCost(region, point) {
  const model = costModel(region);
  if (region.refusal) return NaN;
  if (!model?.at?.[0] || !region.share) return 0;
  if (region.unvaried?.some((name) => differs(point, name))) return NaN;
  if (Object.keys(region.reach ?? {}).some((name) => point[name] > region.reach[name])) return NaN;
  const part = formula(region.ranksInIt ?? "1");
  return (region.share * modelValue(model, point) * part(point)) / (model.at[0] * part(report.at));
}

/** Shares are of the regions that have a prediction. `leftOut` counts the others, among a region and its callees. */
function predictAll() {
  for (const region of regions) region.cost = predict(costModel(region), target.point, region);
  const means = regions.map((region) => (region.cost.refusal ? NaN : meanCost(region, target.point)));
  const total = means.filter(Number.isFinite).reduce((a, b) => a + b, 0) || 1;
  regions.forEach((region, index) => Object.assign(region, { part: means[index] / total, withCallees: 0, leftOut: 0 }));
  for (const region of regions) {
    for (let above = region; above; above = above.caller) {
      if (Number.isFinite(region.part)) above.withCallees += region.part;
      else above.leftOut += 1;
    }
  }
}
