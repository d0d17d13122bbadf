// How each function's share of all ranks' time shifts along the main axis.

const SHARES = { width: 620, height: 270, left: 40, right: 20, top: 18, bottom: 22, samples: 30, named: 7 };

/** By function, over all its call paths: those that are ever the largest, and then the rest as one.
    A region that has no prediction at some value is added to `leftOut`. */
function shareLayers(values, leftOut) {
  const points = values.map((value) => alongTarget(mainAxis, value)), byName = new Map();
  for (const region of regions.filter((each) => each.share)) {
    const name = region.kind === "function" || !region.caller ? region.name : `${region.name} in ${region.caller.name}`;
    if (!byName.has(name)) byName.set(name, points.map(() => 0));
    const costs = byName.get(name);
    points.forEach((point, index) => {
      const cost = meanCost(region, point);
      if (Number.isFinite(cost)) costs[index] += cost;
      else leftOut.add(region);
    });
  }
  const sums = (layers) => points.map((_, index) => layers.reduce((sum, layer) => sum + layer[index], 0));
  const totals = sums([...byName.values()]);
  const layers = [...byName].map(([name, costs]) => ({ name, shares: costs.map((cost, i) => cost / totals[i] || 0) }));
  layers.sort((a, b) => Math.max(...b.shares) - Math.max(...a.shares));
  const named = layers.slice(0, SHARES.named).filter((layer) => Math.max(...layer.shares) >= 0.005);
  const rest = layers.slice(named.length);
  named.sort((a, b) => b.shares.at(-1) - a.shares.at(-1)).forEach((layer, index) => { layer.colour = index; });
  const others = { name: counted(rest.length, "other"), shares: sums(rest.map((layer) => layer.shares)), colour: 7 };
  return rest.length ? [...named, others] : named;
}

function drawShares() {
  const axis = mainAxis, goal = target.point[axis.name], box = SHARES;
  const least = Math.min(axis.low, goal), most = Math.max(axis.high, goal);
  const marks = [...new Set([least, axis.high, goal, most])].sort((a, b) => a - b);
  const values = [...new Set([...steps(least, most, box.samples).slice(1, -1), ...marks])].sort((a, b) => a - b);
  const leftOut = new Set(regions.filter((region) => region.refusal));
  const layers = shareLayers(values, leftOut), x = logScale(least, most, box.left, box.width - box.right);
  const y = (share) => box.height - box.bottom - share * (box.height - box.bottom - box.top);
  let below = values.map(() => 0);
  const areas = layers.map((layer) => {
    const above = below.map((share, index) => share + layer.shares[index]);
    const edge = (shares) => shares.map((share, index) => `${x(values[index]).toFixed(1)},${y(share).toFixed(1)}`);
    const outline = `M${[...edge(above), ...edge(below).reverse()].join("L")}Z`;
    below = above;
    return svg("path", { class: "layer", style: colour(layer.colour), d: outline }, svg("title", {}, layer.name));
  });
  const limit = x(axis.high);
  const picture = svg("svg", { viewBox: `0 0 ${box.width} ${box.height}`, role: "img", "aria-label": "Shares" },
    horizontalAxis(axis, least, most, x, box),
    [0, 0.25, 0.5, 0.75, 1].map((share) =>
      svg("text", { x: box.left - 5, y: y(share) + 4, "text-anchor": "end" }, `${100 * share}%`)),
    areas,
    svg("line", { class: "limit", x1: limit, x2: limit, y1: 4, y2: y(0) }),
    limit > box.left + 30 && svg("text", { x: limit - 5, y: 12, "text-anchor": "end" }, "range of the runs"),
    limit < box.width - 90 && svg("text", { x: limit + 5, y: 12 }, "extrapolated"));
  const table = html("table", {},
    html("tr", {}, html("th", {}, "Function"),
      marks.map((value) => html("th", { class: "number" }, `${axis.name}=${number(value)}`))),
    layers.map((layer) => html("tr", {}, html("td", {}, swatch(layer.colour), layer.name),
      marks.map((value) => html("td", { class: "number" }, percent(layer.shares[values.indexOf(value)]))))));
  byId("shares").replaceChildren(html("figure", {}, picture), table);
  const fixed = axes.filter((other) => other !== axis).map((other) => `${other.name}=${target.texts[other.name]}`);
  byId("share-note").textContent =
    `Each function's part of all ranks' ${metricName(report.metric)}, from the models${fixed.length ? `, at ${fixed.join(", ")}` : ""}.`
    + (leftOut.size ? ` Left out where there is no prediction: ${counted(leftOut.size, "region")}.` : "");
}
