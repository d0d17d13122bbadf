// One metric of one region against one parameter: measurements, model, interval and expectation.

const PLOT = { width: 520, height: 210, left: 56, right: 14, top: 8, bottom: 22, samples: 40 };
const TARGET_COLOUR = 0;

function logScale(low, high, from, to) {
  return (value) => from + ((to - from) * Math.log(value / low)) / (Math.log(high / low) || 1);
}

const steps = (low, high, count) =>
  Array.from({ length: count + 1 }, (_, step) => low * (high / low) ** (step / count));

/** At most `most` round values: powers of `base`, or finer ones where the range is short. */
function ticks(low, high, base, most) {
  const [first, last] = [low, high].map((end) => Math.floor(Math.log(end) / Math.log(base) + 1e-9));
  const powers = Array.from({ length: last - first + 1 }, (_, index) => base ** (first + index));
  const choices = base === 2 ? [[1], [1, 1.25, 1.5, 1.75]] : [[1], [1, 2, 5], [1, 1.5, 2, 3, 4, 5, 6, 8]];
  let found = [];
  for (const multiples of choices) {
    found = powers.flatMap((power) => multiples.map((multiple) => multiple * power));
    found = found.filter((value) => value >= low * 0.999 && value <= high * 1.001);
    if (found.length >= 3) break;
  }
  const stride = Math.ceil(found.length / most);
  return found.filter((_, index) => (found.length - 1 - index) % stride === 0);
}

function horizontalAxis(axis, low, high, x, box) {
  return ticks(low, high, axis.isRanks ? 2 : 10, 7).flatMap((value) => [
    svg("line", { class: "grid", x1: x(value), x2: x(value), y1: box.top, y2: box.height - box.bottom }),
    svg("text", { x: x(value), y: box.height - 7, "text-anchor": "middle" }, number(value)),
  ]);
}

function tickText(value, metric) {
  if (metric === "time" && value >= 1) return `${number(value)} s`;
  return metric === "bytes" ? `${number(value)} B` : amount(value, metric);
}

function measuredLines(region, metric, axis) {
  const { points, crowded } = report.design;
  return axis.lines
    .map((line) => line.map((index) => {
      const [value, low = value, high = value] = [region.measured?.[metric]?.[index]].flat();
      const isHollow = crowded[index] && metric === report.metric;
      return { point: points[index], x: points[index][axis.name], value, low, high, isHollow };
    }).filter((dot) => dot.value > 0 && dot.x > 0))
    .filter((dots) => dots.length);
}

/** Each with its `pairs` of x and y, and perhaps `dots`, a `band` and a `colour`. */
function curvesOf(region, metric, axis, low, high) {
  const model = region.models[metric], lines = measuredLines(region, metric, axis);
  const others = parameters.filter((name) => isAxis(name) && name !== axis.name);
  const xs = steps(low, high, PLOT.samples), points = xs.map((x) => alongTarget(axis, x));
  const onTarget = (dots) => dots.every((dot) =>
    others.every((name) => Math.abs(alongTarget(axis, dot.x)[name] / dot.point[name] - 1) < 1e-6));
  const own = lines.find(onTarget);
  const isHidden = (dots) => dots.every((dot) =>
    own?.some((other) => other.x === dot.x && Math.abs(other.value / dot.value - 1) < 0.01));
  const curves = lines.filter((dots) => !isHidden(dots)).map((dots, index) => ({
    dots,
    colour: index + 1,
    name: pointText(dots[0].point, others),
    pairs: steps(dots[0].x, dots.at(-1).x, PLOT.samples / 2)
      .map((x) => [x, modelValue(model, moved(dots[0].point, axis, x)) / model.scale]),
  }));
  const predictions = points.map((point) =>
    model.at ? predict(model, point, region) : { value: modelValue(model, point) });
  const fixed = others.map((name) => `${name}=${target.texts[name]}`).join(", ");
  curves.unshift({
    dots: own ?? [],
    colour: TARGET_COLOUR,
    name: `${fixed ? `${fixed} (target)` : "model"}${model.at ? ", with 90% interval" : ""}`,
    pairs: xs.map((x, index) => [x, predictions[index].value]),
    band: model.at && xs.map((x, index) => [x, predictions[index].low, predictions[index].high]),
  });
  if (region.curves?.[metric]) {
    // An expectation has no constant factor, so it is drawn through the model at the largest run.
    const expected = formula(region.curves[metric]), last = alongTarget(axis, axis.high);
    const factor = modelValue(model, last) / expected(last);
    const name = `expected growth${region.proof === "llm" ? " (from the language model)" : ""}`;
    curves.push({ dots: [], name, pairs: xs.map((x, index) => [x, factor * expected(points[index])]) });
  }
  return curves;
}

function drawPlot(region, metric, axis) {
  const goal = target.point[axis.name];
  const least = Math.min(...report.design.points.map((point) => point[axis.name]).filter((value) => value > 0), goal);
  const most = Math.max(axis.high, goal), curves = curvesOf(region, metric, axis, least, most);
  const usable = (value) => value > 0 && value < Infinity;
  const dots = curves.flatMap((curve) => curve.dots);
  const values = [
    ...dots.flatMap((dot) => [dot.low, dot.high]), ...curves[0].pairs.map((pair) => pair[1]),
  ].filter(usable);
  if (!values.length || !usable(least)) return [html("p", { class: "dim" }, "Nothing to plot.")];
  const ends = (curves[0].band?.at(-1).slice(1) ?? []).filter(usable);
  const bottom = Math.max(Math.min(...values, ...ends), Math.min(...values) / 10) / 1.4;
  const top = Math.min(Math.max(...values, ...ends), Math.max(...values) * 30) * 1.4;
  const floor = PLOT.height - PLOT.bottom;
  const x = logScale(least, most, PLOT.left + 6, PLOT.width - PLOT.right - 6);
  const y = logScale(bottom, top, floor, PLOT.top);
  const clamped = (value) => Math.min(Math.max(value, bottom), top);
  const path = (pairs) => pairs.map(([a, b], index) => `${index ? "L" : "M"}${x(a).toFixed(1)},${y(b).toFixed(1)}`).join("");

  const drawn = (curve) => {
    const band = (curve.band || []).filter(([, low, high]) => low >= 0 && high > 0);
    const outline = [...band.map(([a, low]) => [a, clamped(low)]), ...band.map(([a, , high]) => [a, clamped(high)]).reverse()];
    return svg("g", { style: colour(curve.colour ?? 7) },
      svg("path", { class: "band", d: path(outline) }),
      svg("path", {
        class: curve.colour === undefined ? "expected" : "curve",
        d: path(curve.pairs.filter(([, value]) => value >= bottom && value <= top)),
      }),
      curve.dots.flatMap((dot) => [
        svg("line", { class: "curve", x1: x(dot.x), x2: x(dot.x), y1: y(clamped(dot.low)), y2: y(dot.high) }),
        svg("circle", { class: dot.isHollow ? "dot hollow" : "dot", cx: x(dot.x), cy: y(dot.value), r: 3 },
          svg("title", {}, `${amount(dot.value, metric)} at ${pointText(dot.point)}`)),
      ]));
  };
  const label = `${metricName(metric)} of ${region.name} against ${axis.name}`;
  const picture = svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": label },
    ticks(bottom, top, 10, 6).flatMap((value) => [
      svg("line", { class: "grid", x1: PLOT.left, x2: PLOT.width - PLOT.right, y1: y(value), y2: y(value) }),
      svg("text", { x: PLOT.left - 5, y: y(value) + 4, "text-anchor": "end" }, tickText(value, metric)),
    ]),
    horizontalAxis(axis, least, most, x, PLOT),
    svg("line", { class: "limit", x1: x(goal), x2: x(goal), y1: PLOT.top, y2: floor }),
    [...curves.slice(1).filter((curve) => curve.colour), ...curves.filter((curve) => !curve.colour)].map(drawn));
  const keys = curves.map((curve) =>
    html("li", {}, curve.colour === undefined ? html("span", { class: "key dashed" }) : swatch(curve.colour), curve.name));
  const marks = `● ${report.simulated && metric === "time" ? "simulated" : "measured"}`;
  const hollow = dots.some((dot) => dot.isHollow) ? "  ○ more ranks than cores: not used" : "";
  return [picture, html("ul", { class: "legend" }, keys, html("li", {}, marks + hollow))];
}

/** `choice.axis` keeps the reader's choice while the target changes. */
function plot(region, metric, choice, whose = "") {
  const body = html("div");
  const draw = () => body.replaceChildren(...drawPlot(region, metric, choice.axis));
  const options = axes.map((axis) => html("option", { selected: axis === choice.axis && "" }, axis.name));
  const change = (event) => {
    choice.axis = axes[event.target.selectedIndex];
    draw();
  };
  draw();
  const picker = axes.length > 1 ? html("select", { change, "aria-label": "Parameter" }, options) : choice.axis.name;
  const title = html("strong", {}, metricName(metric) + whose);
  return html("figure", { class: "plot" }, html("figcaption", {}, title, " against ", picker), body);
}
