// The report's data, and the making of elements and numbers. Text only ever becomes text nodes.

const report = JSON.parse(document.getElementById("data").textContent);
const regions = report.regions;
const axes = report.design?.axes ?? [];
const mainAxis = axes.find((axis) => axis.isRanks) ?? axes[0];
const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
/** Fills a card's fold, which is hidden while it holds nothing. */
function showEvidence(card, ...parts) {
  const fold = card.querySelector("details"), evidence = html("div", { class: "evidence" }, ...parts);
  fold.replaceChildren(fold.firstChild, evidence);
  fold.hidden = !evidence.hasChildNodes();
}

const colour = (index) => `color: var(--c${index})`;
const swatch = (index) => html("span", { class: "key", style: colour(index) });

const BYTES = [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];
const UNITS = new Map([
  ["time", [[3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "us"], [1e-9, "ns"]]], ["memory", BYTES], ["bytes", BYTES],
]);

function number(value) {
  const size = Math.abs(value);
  if (size >= 1e6 || (size && size < 1e-4)) return value.toExponential(2).replace(/\.?0*e\+?/, "e");
  return String(size >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
}

function amount(value, metric = report.metric) {
  if (!Number.isFinite(value)) return "unknown";
  const units = UNITS.get(metric);
  if (!units || !value) return number(value);
  const [size, unit] = units.find(([least]) => value >= least) ?? units.at(-1);
  return `${number(value / size)} ${unit}`;
}

const interval = ({ low, high }, metric) => `${amount(low, metric)} to ${amount(high, metric)}`;
function percent(share) {
  if (!Number.isFinite(share)) return "unknown";
  if (share < 0.001) return share > 0 ? "<0.1%" : "";
  return share >= 0.995 && share < 1 - 1e-9 ? ">99%" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}

const exactly = (value) => String(Number(value.toPrecision(10)));
const pointText = (point, names = Object.keys(point)) =>
  names.map((name) => `${name}=${exactly(point[name])}`).join(", ");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const metricName = (metric) =>
  metric === "time" && report.simulated ? "simulated time" : metric === "visits" ? "calls" : metric;
