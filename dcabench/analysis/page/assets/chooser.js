// The chooser's form and table.

const digits = (value) => (value >= 100 ? value.toFixed(0) : value ? value.toPrecision(3) : "0");
const percent = (value) => value.toFixed(2);
const mebibytes = (value) => (value < 0.1 ? "<0.1" : value.toFixed(1));
const tenths = (value) => String(Number(value.toFixed(1)));
const sizeOf = (point) => `${point.mentions} mentions and ${point.candidates} candidates`;
const has = (rows, name) => rows.some((row) => row[name] !== undefined);
const line = (...parts) => element("p", {}, ...parts);
const names = (rows) => [...new Set(rows.map((row) => row.name))].join(", ");
const series = ({ name, backend }) => (name.endsWith(")") ? `${name.slice(0, -1)}, ${backend})` : `${name} (${backend})`);
const aside = (...parts) => element("p", { className: "note" }, ...parts);

function span(points, axis) {
  const sizes = points.map((point) => point[axis]);
  return [Math.min(...sizes), Math.max(...sizes)];
}

function coverage(data) {
  const points = data.methods.flatMap((method) => method.points);
  const [mentions, candidates] = ["mentions", "candidates"].map((axis) =>
    [...new Set(span(points, axis))].join(" to "));
  const own = data.ownLengths ? " on average (the documents' own lengths)" : "";
  return `${mentions} mentions${own} and ${candidates} candidates`;
}

function numberCell(row, name, format) {
  if (row[name] === undefined) return element("td");
  const about = (name === "elsewhere" ? row.elsewhereKind : row.kind) === "interpolated" ? "≈\u00a0" : "";
  const cell = element("td", {}, about + format(row[name]));
  const [low, high] = [row[`${name}Low`], row[`${name}High`]];
  cell.dataset.order = row[name];
  if (low !== undefined && !about) {
    Object.assign(cell.dataset, { low, high });
    cell.append(element("small", {}, ` (${format(low)} to ${format(high)})`));
  }
  return cell;
}

function basis(row) {
  if (row.kind === "measured") return "measured";
  if (row.kind === "outside") return "not measured at this size";
  if (row.kind === "failed") {
    const failed = row.from.find((point) => point.failure);
    return `${failed.failure} at ${sizeOf(failed)}`;
  }
  const ends = ["mentions", "candidates"]
    .map((axis) => [...span(row.from, axis), axis])
    .filter(([low, high]) => low < high)
    .map(([low, high, axis]) => `${low} and ${high} ${axis}`);
  return `interpolated between ${ends.join(", and ")}`;
}

function fillTable(table, data, rows, scored) {
  const numbers = [
    ["ms per document", "ms", digits],
    ["Total MiB", "total", mebibytes],
    [`${data.metric} (%)`, "accuracy", percent],
    [`${scored?.metric} (%) in ${scored?.name}`, "elsewhere", percent],
    [data.gpu ? "Peak GPU MiB" : "Working MiB", "peak", mebibytes],
    ["p99 ms", "p99", digits],
    ["J per document", "joules", digits],
    ["Cost per million", "price", digits],
  ].filter(([, name]) => has(rows, name));
  const heading = (text, className = "") => element("th", { scope: "col", className }, text);
  table.tHead.replaceChildren(element("tr", {},
    heading("Method"),
    ...numbers.map(([text]) => heading(text, "number")),
    ...["Within budgets", "Basis", "Documents, on average"].map((text) => heading(text))));
  table.tBodies[0].replaceChildren(...rows.map((row) => {
    const label = element("th", { scope: "row" }, row.name);
    if (row.warnings.length) {
      label.append(element("a", { className: "doubt", href: "#warnings", title: row.warnings.join("; "), ariaLabel: "doubtful" }));
    }
    label.append(element("small", {}, ` ${row.backend}`));
    const documents = row.meanCandidates === undefined ? ""
      : `${tenths(row.meanMentions)} mentions, ${tenths(row.meanCandidates)} real candidates`;
    const verdict = [row.fits, row.why.join(", ")].filter(Boolean).join(": ");
    return element("tr", { className: row.fits === "yes" ? "fits" : "out" }, label,
      ...numbers.map(([, name, format]) => numberCell(row, name, format)),
      ...[verdict, basis(row), documents].map((text) => element("td", { className: "words" }, text)));
  }));
}

function described(row, data) {
  const about = row.kind === "interpolated" ? "about " : "";
  const parts = [`${about}${digits(row.ms)} ms per document`];
  if (row.total !== undefined) parts.push(`${about}${digits(row.total)} MiB in total`);
  if (row.peak !== undefined) parts.push(`${about}${mebibytes(row.peak)} MiB working`);
  if (row.accuracy !== undefined) parts.push(`${about}${percent(row.accuracy)}% ${data.metric}`);
  const marks = [about && "interpolated", row.warnings.length && "doubtful"].filter(Boolean);
  const end = marks.length ? ` (${marks.join(", ")}).` : ".";
  return [element("b", {}, series(row)), `: ${parts.join(", ")}${end}`];
}

// Each winner among `rows`, which come fastest first, once and with all that it wins.
function winners(data, rows, slack, scored) {
  const [fastest, next] = rows, best = scored && leader(rows, "accuracy", -1), small = smallest(rows, slack);
  const thrifty = best && rows.find((row) => row === best || best.asAccurate.includes(row.place));
  const titles = [
    [best, "most accurate"],
    [thrifty !== best && thrifty, "fastest that is not clearly less accurate"],
    [(fastest === best || fastest !== thrifty) && fastest, "fastest"],
    [small, "smallest"],
  ].filter(([row]) => row);
  return [...new Set(titles.map(([row]) => row))].map((row) => {
    const won = titles.filter(([other]) => other === row).map(([, title]) => title).join(", ");
    const found = line(`${won[0].toUpperCase()}${won.slice(1)}: `, ...described(row, data));
    // Between measured sizes there is no paired ratio, so the times' own intervals stand in.
    if (row === fastest && (row.kind === "measured" ? row.ties.includes(next?.place) : next?.msLow <= row.msHigh)) {
      found.append(` This run cannot tell its time from that of ${series(next)}.`);
    }
    if (row === small && row.total > leader(rows, "total")?.total) {
      found.append(` Totals within ${slack} MiB count as equal, so working memory decides.`);
    }
    return found;
  });
}

function advice(data, rows, slack) {
  if (!has(rows, "ms")) return [line("No method has a result at this size.")];
  const [fitting, unknown] = ["yes", "not known"].map((fits) => rows.filter((row) => row.fits === fits));
  const open = unknown.filter((row) => row.ms !== undefined), absent = unknown.filter((row) => row.ms === undefined);
  const lines = [], options = fitting.length ? fitting : open;
  if (open.length) {
    const why = [...new Set(open.flatMap((row) => row.why))].join(", ");
    lines.push(line(`Not known for ${names(open)}: ${why} at this size.`, fitting.length ? "" : " Leaving that aside:"));
  }
  if (options.length) lines.push(...winners(data, options, slack, comparesAccuracy(rows)));
  else lines.push(line(`No ranked method ${absent.length ? "that was measured " : ""}is within these budgets at this size.`));
  if (absent.length) lines.push(line(`Not measured at this size, and so not compared: ${names(absent)}.`));
  return lines;
}

// What the rows rest on, and what they lack.
function caveats(data, rows, candidates) {
  const found = [], row = rows.find((one) => one.meanCandidates !== undefined);
  if (row && (data.ownLengths || Math.abs(row.meanCandidates / candidates - 1) > 0.02)) {
    found.push(`These documents have on average ${tenths(row.meanMentions)} mentions, with ${tenths(row.meanCandidates)} real candidates each.`);
  }
  if (row && !has(rows, "total")) found.push("Total memory was not measured.");
  const whose = has(rows, "accuracy") ? ` for ${names(unscored(rows))}` : "";
  if (unscored(rows).length) found.push(`Accuracy was not measured on this data${whose}.`);
  return found.length ? [aside(found.join(" "))] : [];
}

// Gives the rows their accuracy on other documents, at those documents' own length. It meets no budget.
function accuracyElsewhere(rows, data, candidates) {
  const all = rowsOf(data, data.start[0], candidates);
  const others = comparesAccuracy(all) ? all.filter((row) => row.accuracy !== undefined && !row.barred.length) : [];
  for (const row of rows) {
    const twin = others.find((other) => other.name === row.name);
    Object.assign(row, { elsewhere: twin?.accuracy, elsewhereKind: twin?.kind });
  }
  const best = leader(others, "accuracy", -1), about = best?.kind === "interpolated" ? "about " : "";
  const where = `${data.name}, at ${data.start[0]} mentions and ${candidates} candidates`;
  return best && line(`Most accurate on other documents (${where}): `, element("b", {}, best.name), `, ${about}${percent(best.accuracy)}% ${data.metric}.`);
}

function startChooser(root) {
  const { choices, budgets: given, slack } = JSON.parse(root.dataset.chooser);
  const form = root.querySelector("form"), fields = form.elements, table = root.querySelector("table");
  const part = (name) => root.querySelector(`[data-part=${name}]`);
  const button = (text, act) => element("button", { type: "button", onclick: () => { act(); show(); } }, text);
  let typed = false; // a size that the reader gave survives a change of data

  function resetSize() {
    [fields.mentions.value, fields.candidates.value] = choices[fields.data.value].start;
    typed = false;
  }

  // The lines of the answer, and the data whose accuracy they quote.
  function answer(chosen, data, mentions, candidates) {
    const reset = button("Use a measured size", resetSize);
    const covers = `The run ${chosen.name} covers ${coverage(chosen)}`;
    if (!data) {
      const flags = element("code", {}, `--mentions ${Math.round(mentions)} --candidates ${Math.round(candidates)}`);
      return [[line(`No run that times the same work covers your size, and nothing is extrapolated. ${covers}. `, reset), line("To measure it, sweep with ", flags)]];
    }
    const filled = Object.keys(LIMITS).filter((name) => fields[name].value);
    const budgets = Object.fromEntries(filled.map((name) => [name, fields[name].valueAsNumber]));
    // The chosen run's methods stay in view, even where another run answers.
    const left = rowsOf(chosen, mentions, candidates).filter((row) => !data.methods.some(({ name }) => name === row.name));
    const rows = [...rowsOf(data, mentions, candidates), ...left].map((row) => ({ ...row, ...standing(row, budgets) }));
    rows.sort((a, b) => (b.fits === "yes") - (a.fits === "yes") || (a.ms ?? Infinity) - (b.ms ?? Infinity));
    const lines = advice(data, rows, slack);
    const other = data.workload === chosen.workload ? "" : "Total memory includes a run's own knowledge base. ";
    if (data !== chosen) lines.unshift(line(`${covers}, so this is from `, element("b", {}, data.label), `. ${other}`, reset));
    const kin = [chosen, ...choices].filter((one) => one.task === data.task);
    const scored = comparesAccuracy(rows) ? data : kin.find((one) => accuracyElsewhere(rows, one, candidates));
    if (scored && !comparesAccuracy(rows)) lines.push(accuracyElsewhere(rows, scored, candidates));
    fillTable(table, data, rows, scored);
    return [[...lines, ...caveats(data, rows, candidates)], scored];
  }

  function show() {
    const chosen = choices[fields.data.value];
    const bad = [...fields].find((field) => field.willValidate && !field.validity.valid);
    const [mentions, candidates] = [fields.mentions.valueAsNumber, fields.candidates.valueAsNumber];
    const data = bad ? undefined : covering(choices, chosen, mentions, candidates);
    const [lines, scored] = bad
      ? [[line(`${bad.labels[0].firstChild.data.trim()}: ${bad.validationMessage}`)]]
      : answer(chosen, data, mentions, candidates);
    part("answer").replaceChildren(...lines);
    part("result").hidden = !data;
    part("data").textContent = `Measured at ${coverage(data ?? chosen)}. ${(data ?? chosen).description}`;
    part("origin").href = `#${(data ?? chosen).origin}`;
    const cautions = [...new Set([data, scored].flatMap((one) => one?.cautions ?? []))];
    part("cautions").hidden = !cautions.length;
    part("cautions").lastElementChild.replaceChildren(...cautions.map((text) => element("li", { className: "saved" }, text)));
  }

  fields.data.append(...choices.map((data, index) => element("option", { value: index }, data.label)));
  for (const [name, limit] of Object.entries(given)) fields[name].value = limit;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    if (target === fields.mentions || target === fields.candidates) typed = true;
    if (target === fields.data && !typed) resetSize();
    show();
  });
  resetSize();
  show();
  root.hidden = false;
  // The chooser takes the place of the fixed advice, which stays open without scripts.
  document.getElementById("advice")?.removeAttribute("open");
}

for (const root of document.querySelectorAll("[data-chooser]")) startChooser(root);
