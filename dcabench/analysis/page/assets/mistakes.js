// The page of mistakes. A case is a span at which some linker errs, with a verdict for each linker.

const { linkers, slices, kinds, cases } = JSON.parse(document.getElementById("data").textContent);
const fields = document.querySelector("form").elements;
const [list, more] = ["cases", "more"].map((id) => document.getElementById(id));
const AT_ONCE = 200;
let matching = [];

function matches(found) {
  const [linker, kind, rival] = [fields.linker.value, fields.kind.value, fields.rival.value];
  let verdicts = linker ? [found.verdicts[linker]] : found.verdicts;
  if (rival) {
    const theirs = found.verdicts[rival];
    verdicts = verdicts.filter((ours) => ours.entity !== theirs.entity);
    if (verdicts.length) verdicts.push(theirs); // either may be the one that errs
  }
  return verdicts.some((verdict) => (kind ? verdict.kind === kind : verdict.kind));
}

function countsTable(inSlice) {
  const heading = (text) => element("th", { scope: "col", className: "number" }, text);
  const count = (place, wanted) => {
    const cell = element("td", {}, String(inSlice.filter((found) => wanted.includes(found.verdicts[place].kind)).length));
    cell.dataset.order = "";
    return cell;
  };
  document.getElementById("counts").replaceChildren(
    element("thead", {}, element("tr", {}, element("th", { scope: "col" }, "Linker"), ...["mistakes", ...kinds].map(heading))),
    element("tbody", {}, ...linkers.map((name, place) => element("tr", {},
      element("th", { scope: "row" }, name), count(place, kinds), ...kinds.map((kind) => count(place, [kind]))))));
}

function verdictRow(verdict, place) {
  const className = `badge ${verdict.kind ? "not-supported" : "supported"}`;
  return element("tr", {},
    element("th", { scope: "row" }, linkers[place]),
    element("td", {}, element("span", { className }, verdict.kind || "no mistake")),
    element("td", { title: verdict.entity ?? "" }, verdict.answer),
    element("td", {}, verdict.detail));
}

function article(found) {
  return element("article", {},
    element("p", { className: "note" }, [`${found.document}, at ${found.start}`, ...found.slices].join(" · ")),
    element("p", { className: "context" }, found.before, element("mark", {}, found.name), found.after),
    element("p", {}, "Gold: ", element("b", {}, found.gold)),
    element("table", {}, element("tbody", {}, ...found.verdicts.map(verdictRow))));
}

function showMore() {
  list.append(...matching.slice(list.children.length, list.children.length + AT_ONCE).map(article));
  more.hidden = list.children.length === matching.length;
}

function show() {
  const inSlice = cases.filter((found) => !fields.slice.value || found.slices.includes(fields.slice.value));
  matching = inSlice.filter(matches);
  countsTable(inSlice);
  document.getElementById("status").textContent = `${matching.length} of ${cases.length} spans with a mistake`;
  list.replaceChildren();
  showMore();
}

for (const name of ["linker", "rival"]) fields[name].append(...linkers.map((linker, place) => new Option(linker, place)));
fields.slice.append(...slices.map((name) => new Option(name, name)));
fields.kind.append(...kinds.map((name) => new Option(name, name)));
fields.rival.parentElement.hidden = linkers.length < 2;
document.querySelector("form").addEventListener("input", show);
more.addEventListener("click", showMore);
show();
