// The chooser's form and table.

const digits = (value) => (value >= 100 ? value.toFixed(0) : value ? value.toPrecision(3) : "0");
const percent = (value) => value.toFixed(2);
const mebibytes = (value) => (value < 0.1 ? "<0.1" : value.toFixed(1));
const tenths = (value) => String(Number(value.toFixed(1)));
const sizeOf = (point) => `${point.mentions} mentions and ${point.candidates} candidates`;
const has = (rows, name) => rows.some((row) => row[name] !== undefined);
const line = (...parts) => element("p", {}, ...parts);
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
  const about = row.kind === "interpolated" ? "≈\u00a0" : "";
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
  if (row.kind === "outside") return "outside its measured sizes";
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

function standing(row, budgets) {
  if (row.ms === undefined) return row.kind === "failed" && row.from.length === 1 ? "no: failed" : "not known";
  if (row.barred.length) return `not ranked: ${row.barred.join("; ")}`;
  const missed = misses(row, budgets);
  return missed.length ? `no: ${missed.join(", ")}` : "yes";
}

function fillTable(table, data, rows, budgets, fitting) {
  const numbers = [
    ["ms per document", "ms", digits],
    ["Total MiB", "total", mebibytes],
    [`${data.metric} (%)`, "accuracy", percent],
    [data.gpu ? "Peak GPU MiB" : "Peak MiB", "peak", mebibytes],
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
    return element("tr", { className: fitting.includes(row) ? "fits" : "out" }, label,
      ...numbers.map(([, name, format]) => numberCell(row, name, format)),
      ...[standing(row, budgets), basis(row), documents].map((text) => element("td", { className: "words" }, text)));
  }));
}

function described(row, data) {
  const about = row.kind === "interpolated" ? "about " : "";
  const parts = [`${about}${digits(row.ms)} ms per document`];
  if (row.total !== undefined) parts.push(`${about}${digits(row.total)} MiB in total`);
  if (row.accuracy !== undefined) parts.push(`${about}${percent(row.accuracy)}% ${data.metric}`);
  const marks = [about && "interpolated", row.warnings.length && "doubtful"].filter(Boolean);
  const end = marks.length ? ` (${marks.join(", ")}).` : ".";
  return [element("b", {}, `${row.name} (${row.backend})`), `: ${parts.join(", ")}${end}`];
}

function advice(data, rows, fitting, best) {
  const [fastest, next] = fitting;
  if (!has(rows, "ms")) return [line("No method has a result at this size.")];
  if (!fastest) return [line("No ranked method is within these budgets at this size.")];
  const lines = [line(best === fastest ? "Fastest and most accurate: " : "Fastest: ", ...described(fastest, data))];
  // Between measured sizes there is no paired ratio, so the times' own intervals stand in.
  const tied = fastest.kind === "measured" ? fastest.ties.includes(next?.place) : next?.msLow <= fastest.msHigh;
  if (tied) {
    lines[0].append(` This run cannot tell its time from that of ${next.name} (${next.backend}).`);
  }
  if (best && best !== fastest) {
    lines.unshift(line("Most accurate: ", ...described(best, data)));
    const thrifty = fitting.find((row) => row === best || best.asAccurate.includes(row.place));
    if (thrifty && thrifty !== best) {
      lines.splice(1, thrifty === fastest ? 1 : 0, line("Fastest that is not clearly less accurate: ", ...described(thrifty, data)));
    }
  }
  return lines;
}

// What the rows rest on, and what they lack.
function caveats(data, rows, candidates) {
  const found = [], row = rows.find((one) => one.meanCandidates !== undefined);
  if (row && (data.ownLengths || Math.abs(row.meanCandidates / candidates - 1) > 0.02)) {
    found.push(`These documents have on average ${tenths(row.meanMentions)} mentions, with ${tenths(row.meanCandidates)} real candidates each.`);
  }
  if (row && !has(rows, "total")) found.push("Total memory was not measured.");
  if (row && !has(rows, "accuracy")) found.push("Accuracy was not measured on this data, so this compares cost alone.");
  return found.length ? [aside(found.join(" "))] : [];
}

// Accuracy on other documents, at their own length. It never enters a row or meets a budget.
function accuracyElsewhere(data, candidates) {
  const rows = rowsOf(data, data.start[0], candidates).filter((row) => row.accuracy !== undefined && !row.barred.length);
  const scores = rows.sort((a, b) => b.accuracy - a.accuracy).map((row) =>
    `${row.name} ${row.kind === "interpolated" ? "≈\u00a0" : ""}${percent(row.accuracy)}%`);
  const where = `${data.name}, at ${data.start[0]} mentions and ${candidates} candidates`;
  return rows.length ? [aside(`For comparison, ${data.metric} in ${where}: ${[...new Set(scores)].join(", ")}.`)] : [];
}

function startChooser(root) {
  const { choices, budgets: given } = JSON.parse(root.dataset.chooser);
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
      return [[line(`No run here covers your size, and nothing is extrapolated. ${covers}. `, reset), line("To measure it, sweep with ", flags)]];
    }
    const rows = rowsOf(data, mentions, candidates);
    const filled = [...Object.keys(LIMITS), "accuracy"].filter((name) => fields[name].value);
    const budgets = Object.fromEntries(filled.map((name) => [name, fields[name].valueAsNumber]));
    const { fitting, best } = recommend(rows, budgets);
    const rest = rows.filter((row) => !fitting.includes(row)).sort((a, b) => (a.ms ?? Infinity) - (b.ms ?? Infinity));
    fillTable(table, data, [...fitting, ...rest], budgets, fitting);
    const lines = [...advice(data, rows, fitting, best), ...caveats(data, rows, candidates)];
    if (data !== chosen) lines.unshift(line(`${covers}, so this is from `, element("b", {}, data.label), ". ", reset));
    if (has(rows, "accuracy")) return [lines, data];
    const scored = [chosen, ...choices].find((one) => one.task === data.task && accuracyElsewhere(one, candidates).length);
    return scored ? [[...lines, ...accuracyElsewhere(scored, candidates)], scored] : [lines];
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
    const cautions = scored?.cautions ?? [];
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
