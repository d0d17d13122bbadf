// All that is known of one region: formulas, plots and source.

function callpath(region) {
  const names = [];
  for (let above = region; above; above = above.caller) names.unshift(above.name);
  return names;
}

function sourceOf(region) {
  if (!region.source) return null;
  const { file, lines, marked } = region.source;
  const rows = lines.flatMap((line, index) => [
    index > 0 && line > lines[index - 1] + 1 && html("span", { class: "dim" }, "…"),
    html("span", { "data-line": line, class: marked.includes(line) && "marked" }, report.sources[file][line] || " "),
  ]);
  const caption = file + (region.kind === "function" && marked.length ? ", with its loops marked" : "");
  return html("figure", { class: "source" }, html("figcaption", {}, caption), html("pre", {}, rows));
}

/** `choices` keeps each plot's axis from one drawing to the next. */
function plotsOf(region, metrics, choices, axis, whose = "") {
  if (!mainAxis) return [];
  return metrics.filter((metric) => region.models?.[metric]).map((metric) =>
    plot(region, metric, (choices[metric + whose] ??= { axis }), whose));
}

/** Of the counts, the one that grows most along an axis. */
function tellingCount(region, axis) {
  const names = region.kind === "mpi" ? ["visits", "bytes"] : [region.models?.blocks ? "blocks" : "visits"];
  const growth = (name) =>
    modelValue(region.models[name], alongTarget(axis, 64 * axis.high)) / modelValue(region.models[name], alongTarget(axis, axis.high));
  return names.filter((name) => region.models?.[name] && name !== report.metric)
    .sort((a, b) => Math.round(10 * Math.log(growth(b) / growth(a)))).slice(0, 1);
}

function regionDetails(region) {
  const dim = (text) => text && html("span", { class: "dim" }, ` ${text}`);
  const rows = [
    ["Call path", callpath(region).join(" > ")],
    ["Full name", region.fullName],
    ["Where", region.place && html("code", {}, region.place)],
    ["Findings", region.notes?.join(" ")],
    ["No prediction", region.cost?.refusal],
    ["Try", region.advice],
    ["Views", region.views],
    ["expected", region.expected && [html("code", {}, region.expected), dim(region.proof !== "unknown" && region.proof), dim(region.caveat)]],
    ["Language model", region.llm],
    ...Object.entries(region.models ?? {}).map(([metric, model]) => [
      metricName(metric),
      [html("code", {}, model.text), dim([model.at && `from ${region.basis}`, model.note].filter(Boolean).join("; "))],
    ]),
  ].filter((row) => row[1]);
  const metrics = [report.metric, ...(region.kind === "mpi" ? ["visits", "bytes"] : mainAxis ? tellingCount(region, mainAxis) : [])];
  return [
    html("dl", {}, rows.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    html("div", { class: "evidence" }, plotsOf(region, [...new Set(metrics)], (region.choices ??= {}), mainAxis), sourceOf(region)),
  ];
}
