// The reader's choices are kept after the # of the address, so that a link shows another what one sees.

const TREE_CONTROLS = ["search", "filter", "order"];
const original = (name) => (isAxis(name) && report.formulas[name]) || exactly(report.at[name]);
const unchosen = (control) => control.options?.[0].value ?? "";

function keepInAddress() {
  const address = new URLSearchParams();
  for (const [name, text] of Object.entries(target.texts ?? {})) if (text !== original(name)) address.set(`at.${name}`, text);
  for (const control of TREE_CONTROLS.map(byId)) {
    if (control && control.value !== unchosen(control)) address.set(control.id, control.value);
  }
  for (const region of regions) if (region.showsDetails && region.id) address.append("open", region.id);
  for (const { fold, opensItself, fingerprint } of listed) {
    if (fold.open !== opensItself) address.append(fold.open ? "show" : "hide", fingerprint);
  }
  // Browsers refuse changes in quick succession, as from the slider.
  clearTimeout(keepInAddress.timer);
  keepInAddress.timer = setTimeout(() => {
    if (location.hash.slice(1) !== String(address)) history.replaceState(null, "", `#${address}`);
  }, 100);
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1)), open = new Set(address.getAll("open"));
  for (const control of TREE_CONTROLS.map(byId).filter(Boolean)) {
    control.value = address.get(control.id) ?? "";
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
  for (const region of regions) {
    region.showsDetails = open.has(region.id);
    for (let above = region.showsDetails && region.caller; above; above = above.caller) above.isOpen = true;
  }
  for (const { fold, opensItself, fingerprint } of listed) {
    fold.open = address.getAll(opensItself ? "hide" : "show").includes(fingerprint) !== opensItself;
  }
  // A card that is open must be among those shown.
  if (findings.some(({ fold, opensItself }) => fold.open && !opensItself)) findingsWanted = findings.length;
  if (report.at) target.show((name) => address.get(`at.${name}`));
  else drawPage();
  document.querySelector("#tree .details")?.previousSibling.scrollIntoView({ block: "center" });
}
