// The call tree. Only the rows in view of the reader's choices are made, a page of them at a time.

const PAGE_OF_ROWS = 150, ROWS_AT_FIRST = 40;
const hasExpectations = regions.some((region) => region.expected);
const tree = { roots: [], limit: PAGE_OF_ROWS };

function linkRegions() {
  for (const [index, region] of regions.entries()) Object.assign(region, { index, callees: [], caller: regions[region.parent] });
  for (const region of regions) (region.caller?.callees ?? tree.roots).push(region);
}

/** Opens the way to the regions in this order, until a screen is full. */
function openFirstRows(wanted) {
  let rows = tree.roots.length;
  for (const region of wanted) {
    if (rows >= ROWS_AT_FIRST) break;
    for (let above = region.caller; above && !above.isOpen; above = above.caller) {
      above.isOpen = true;
      rows += above.callees.length;
    }
  }
}

function matching() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean), verdict = byId("filter").value;
  if (!words.length && !verdict) return null;
  return new Set(regions.filter((region) => {
    const text = `${region.fullName ?? region.name} ${region.place ?? ""}`.toLowerCase();
    const hasVerdict = !verdict || region.verdict === verdict || (verdict === "hazard" && region.hazard);
    return hasVerdict && words.every((word) => text.includes(word));
  }));
}

/** Pairs of a region and its depth. A search shows its matches with their callers. */
function visibleRows(matches, isFlat) {
  if (isFlat) {
    const found = [...(matches ?? regions)].filter((region) => region.models);
    return found.sort((a, b) => byCost(a.cost, b.cost)).map((region) => [region, 0]);
  }
  const kept = matches && new Set();
  for (const region of matches ?? []) {
    for (let above = region; above && !kept.has(above); above = above.caller) kept.add(above);
  }
  const cheapestFirst = (listed, depth) => listed.filter((region) => !kept || kept.has(region))
    .sort((a, b) => b.withCallees - a.withCallees || 0).reverse().map((region) => [region, depth]);
  const rows = [];
  for (const pending = cheapestFirst(tree.roots, 0); pending.length; ) {
    const [region, depth] = pending.pop();
    rows.push([region, depth]);
    if (kept || region.isOpen) for (const row of cheapestFirst(region.callees, depth + 1)) pending.push(row);
  }
  return rows;
}

function flipper(region, flag, kind, label, ...content) {
  const id = `${flag}-${region.index}`;
  const click = () => {
    region[flag] = !region[flag];
    drawTree();
    byId(id).focus({ preventScroll: true });
  };
  const attributes = { id, click, class: kind, "aria-label": label, "aria-expanded": String(!!region[flag]) };
  return html("button", attributes, ...content);
}

const withCallees = (region) =>
  [percent(region.withCallees), region.leftOut && `${region.leftOut} unknown`].filter(Boolean).join(" + ");

function rowsOf(region, depth, matches, isFlat) {
  const figure = (text, more = "") => html("td", { class: `number ${more}` }, region.models && text);
  const canOpen = !isFlat && !matches && region.callees.length > 0;
  const aside = isFlat && region.caller ? `in ${region.caller.name}` : region.place?.split("/").at(-1);
  const row = html("tr", { class: matches && !matches.has(region) ? "context" : "region" },
    html("td", { style: `--depth: ${Math.min(depth, 24)}` },
      canOpen && flipper(region, "isOpen", "toggle", `Callees of ${region.name}`, region.isOpen ? "▾" : "▸"),
      flipper(region, "showsDetails", "link", undefined, region.name),
      aside && html("span", { class: "dim" }, aside)),
    report.at ? [
      figure(amount(region.cost.value)), figure(region.cost.value > 0 && interval(region.cost), "wide-only"),
      figure(percent(region.part)), html("td", { class: "number dim wide-only" }, withCallees(region)),
    ] : [],
    hasExpectations && html("td", {}, html("code", {}, region.expected), region.llm && html("span", { class: "dim" }, " (language model)")),
    html("td", { class: `verdict ${region.tone ?? ""}` },
      report.at ? region.label : [region.proof, region.label].filter(Boolean).join(", ")));
  if (!region.showsDetails) return [row];
  return [row, html("tr", { class: "details" }, html("td", { colspan: row.cells.length }, regionDetails(region)))];
}

function drawTree() {
  const matches = matching(), isFlat = byId("order")?.value === "cost", rows = visibleRows(matches, isFlat);
  const pinned = new Set(); // an open region is shown even if it lies past the last page
  for (const region of regions.filter((each) => each.showsDetails)) {
    for (let above = region; above; above = !isFlat && above.caller) pinned.add(above);
  }
  const shown = rows.filter(([region], index) => index < tree.limit || pinned.has(region))
    .flatMap(([region, depth]) => rowsOf(region, depth, matches, isFlat));
  byId("tree").tBodies[0].replaceChildren(...shown);
  byId("matches").textContent = matches ? `${matches.size} of ${counted(regions.length, "region")}` : "";
  byId("more-rows").hidden = rows.length <= tree.limit;
  byId("more-rows").textContent = `Show more (${counted(rows.length - tree.limit, "row")} left)`;
  keepInAddress();
}

function startTree() {
  const verdicts = new Set(regions.flatMap((region) => [region.verdict, region.hazard && "hazard"]).filter(Boolean));
  byId("filter").append(...[...verdicts].map((verdict) => html("option", {}, verdict)));
  const show = (limit) => {
    tree.limit = limit;
    drawTree();
  };
  for (const id of TREE_CONTROLS) byId(id)?.addEventListener("input", () => show(PAGE_OF_ROWS));
  byId("more-rows").addEventListener("click", () => show(2 * tree.limit));
  openFirstRows([...findings.slice(0, 5).map((finding) => finding.region), ...regions]);
  byId("tree-section").hidden = false;
}
