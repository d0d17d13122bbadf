// The findings and the target's controls, and the drawing of everything when the target changes.

const FINDINGS_AT_FIRST = 6;
const cards = [...byId("limits").children, ...byId("findings").children];
const listed = report.findings.map((finding, index) =>
  ({ ...finding, card: cards[index], region: regions[finding.region], choices: {} }));
const limits = listed.filter((finding) => finding.severity === "breaks");
const findings = listed.filter((finding) => finding.severity !== "breaks");
let wholeRun = NaN; // its time at the target
let findingsWanted = 0; // beyond those shown at first

function drawFinding(finding, isFirst) {
  const { card, region } = finding, subject = regions[finding.subject] ?? region;
  const axis = axes.find((each) => each.name === finding.axis) ?? mainAxis;
  const { cost } = finding, { value } = cost ?? {};
  const overlaps = value > 1.05 * wholeRun ? report.overTheWhole : "";
  card.querySelector(".cost")?.replaceChildren(...(Number.isFinite(value) ? [
    html("strong", {}, (cost.isLeast ? "at least " : "") + amount(value)),
    `${report.simulated ? ", simulated," : ""} at ${pointText(target.point)} (90%: ${interval(cost)}), from ${finding.basis}${overlaps}`,
  ] : [`Unknown at ${pointText(target.point)}: ${cost?.refusal ?? "its model has no finite value there"}.`]));
  const whose = subject === region ? "" : ` of ${subject.name}`;
  showEvidence(card,
    plotsOf(region, [report.metric], finding.choices, axis),
    axis ? plotsOf(subject, tellingCount(subject, axis), finding.choices, axis, whose) : [],
    sourceOf(finding.source ? finding : subject) ?? (isFirst && report.noSource && html("p", { class: "dim source" }, report.noSource)));
}

/** Which findings there are is the report's. Their costs and their order follow the target. */
function drawFindings() {
  const slowing = findings.filter((finding) => finding.severity === "slows").length;
  const isMoved = report.at && !isOriginal(target.point); // what was cheap may no longer be
  const shown = Math.min(isMoved ? Infinity : slowing, FINDINGS_AT_FIRST) + findingsWanted, left = findings.length - shown;
  byId("all-clear")?.toggleAttribute("hidden", !!isMoved);
  for (const finding of findings) finding.cost = addUp(finding.members.map((index) => regions[index].cost));
  const weight = ({ cost }) => cost?.value || (cost?.refusal ? Number.MIN_VALUE : 0);
  const ordered = isMoved ? findings.toSorted((a, b) => weight(b) - weight(a)) : findings, list = byId("findings");
  ordered.forEach((finding, index) => {
    if (list.children[index] !== finding.card) list.children[index].before(finding.card);
    finding.card.querySelector("h3 span").textContent = index + 1;
    finding.card.hidden = index >= shown;
    if (index < shown) drawFinding(finding, index === 0);
  });
  byId("more-findings").hidden = left <= 0;
  byId("more-findings").textContent = shown < slowing
    ? `Show more (${counted(left, "finding")} left)`
    : `Show the costs of ${counted(left, "cheap finding")}`;
}

function drawTotals() {
  report.totals.forEach((entry, index) => {
    const { model, unit, best, isLeast, parts, reach } = entry, holder = largestHolder(entry);
    const basis = entry.basis + (holder ? `; the largest part is from ${holder.place}` : "");
    const isSum = parts && !isOriginal(target.point), shown = byId("totals").querySelectorAll("dd")[index];
    const total = isSum ? addUp(parts.map((each) => regions[each].cost)) : predict(model, target.point, { reach });
    if (unit === "time") wholeRun = total.value;
    if (total.refusal) return shown.replaceChildren(`unknown, since ${total.refusal}`);
    shown.replaceChildren(html("strong", {}, (isLeast || total.isLeast ? "at least " : "") + amount(total.value, unit)),
      ` (90%: ${interval(total, unit)}), from ${basis}${isOriginal(target.point) ? best : ""}`);
  });
}

function drawPage() {
  if (report.at) {
    predictAll();
    drawTotals();
    drawLimits(limits);
    const note = byId("curve-note");
    if (note) Object.assign(note, { hidden: isOriginal(target.point), textContent: `This curve ends at ${pointText(report.at)}, and does not follow the target.` });
  }
  drawFindings();
  if (!byId("share-section").hidden) drawShares();
  drawTree();
}

function startTarget() {
  const form = byId("target"), note = html("p", { id: "target-note", class: "dim", role: "status" });
  const hint = (name) => isAxis(name) ? "A number, or a formula such as 1000*p"
    : leaderOf(name) ? `In the runs it always moved with ${leaderOf(name).name}` : "The runs did not vary it";
  const inputs = new Map(parameters.map((name) => [name, html("input", {
    type: "text", id: `at-${name}`, value: original(name), title: hint(name), disabled: !isAxis(name) && "",
    autocomplete: "off", spellcheck: "false",
  })]));
  const octaves = (value) => Math.ceil(Math.log2(value));
  const slider = mainAxis?.low > 0 && html("input", {
    type: "range", "aria-label": mainAxis.name, min: octaves(mainAxis.low), autocomplete: "off",
    max: Math.max(octaves(mainAxis.high) + 12, octaves(report.at[mainAxis.name])),
    input: () => { inputs.get(mainAxis.name).value = 2 ** slider.value; },
  });

  function update() {
    const texts = Object.fromEntries(axes.map(({ name }) => [name, inputs.get(name).value.trim()]));
    for (const input of inputs.values()) input.removeAttribute("aria-invalid");
    try {
      Object.assign(target, { point: resolve(texts, true), texts });
    } catch (error) {
      inputs.get(error.parameter).setAttribute("aria-invalid", "true");
      note.textContent = `${error.message}. The page still shows ${pointText(target.point)}.`;
      return;
    }
    for (const [name, input] of inputs) if (input.disabled) input.value = exactly(target.point[name]);
    if (slider) slider.value = Math.log2(target.point[mainAxis.name]);
    const flag = pointText(target.point, axes.map((axis) => axis.name)).replaceAll(" ", "");
    const isInside = mainAxis && axes.every((axis) => !beyond(target.point, axis));
    note.textContent = !isOriginal(target.point)
      ? `Intervals are interpolated here, and findings, verdicts and warnings are for ${pointText(report.at)}. For exact ones, analyze with --at ${flag}.`
      : isInside ? `This is within the runs. Raise ${mainAxis.name} to see what a larger run would cost.` : "";
    drawPage();
  }

  target.show = (texts) => {
    for (const [name, input] of inputs) input.value = (isAxis(name) && texts(name)) || original(name);
    update();
    if (form.querySelector("[aria-invalid]")) drawPage();
  };
  const click = () => target.show(original);
  for (const [name, input] of inputs) {
    form.append(html("label", { title: hint(name) }, `${name} = `, input));
    if (slider && name === mainAxis.name) form.append(slider);
  }
  form.append(html("button", { type: "button", class: "screen-only", click }, "Reset"), note);
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  target.texts = Object.fromEntries(axes.map(({ name }) => [name, original(name)]));
}

for (const limit of limits) showEvidence(limit.card, sourceOf(limit));
for (const finding of listed) {
  finding.fold = finding.card.querySelector("details");
  finding.opensItself = finding.fold.open;
  finding.fold.addEventListener("toggle", keepInAddress);
}
linkRegions();
startTree();
if (mainAxis?.low > 0 && regions.filter((region) => region.share).length > 1) {
  byId("share-section").hidden = false;
  document.querySelector(".axis-name").textContent = mainAxis.name;
}
byId("more-findings").addEventListener("click", () => {
  findingsWanted += 10;
  drawFindings();
});
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
if (report.at) startTarget();
addEventListener("hashchange", followAddress);
followAddress();
byId("static").remove();
