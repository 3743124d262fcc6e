// The chooser's form and table. Names come from users, so they only ever become text nodes.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const digits = (value) => (value >= 100 ? value.toFixed(0) : value ? value.toPrecision(3) : "0");
const percent = (value) => value.toFixed(2);
const mebibytes = (value) => (value < 0.1 ? "<0.1" : value.toFixed(1));
const tenths = (value) => String(Number(value.toFixed(1)));
const sizeOf = (point) => `${point.mentions} mentions and ${point.candidates} candidates`;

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
    ["ms per document", "ms", digits, true],
    ["Total MiB", "total", mebibytes, true],
    [`${data.metric} (%)`, "accuracy", percent, true],
    [data.gpu ? "Peak GPU MiB" : "Peak MiB", "peak", mebibytes],
    ["p99 ms", "p99", digits],
    ["J per document", "joules", digits],
    ["Cost per million", "price", digits],
  ].filter(([, name, , always]) => always || rows.some((row) => row[name] !== undefined));
  const heading = (text, className = "") => element("th", { scope: "col", className }, text);
  table.tHead.replaceChildren(element("tr", {},
    heading("Method"),
    ...numbers.map(([text]) => heading(text, "number")),
    ...["Within budgets", "Basis", "Documents, on average"].map((text) => heading(text))));
  table.tBodies[0].replaceChildren(...rows.map((row) => {
    const label = element("th", { scope: "row" }, row.name, element("small", {}, ` ${row.backend}`));
    if (row.warnings.length) {
      label.append(element("a", { className: "doubt", href: "#warnings", title: row.warnings.join("; "), ariaLabel: "doubtful" }));
    }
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
  const line = (...parts) => element("p", {}, ...parts);
  const [fastest, next] = fitting;
  if (!rows.some((row) => row.ms !== undefined)) return [line("No method has a result at this size.")];
  if (!fastest) return [line("No ranked method is within these budgets at this size.")];
  const lines = [line(best === fastest ? "Fastest and most accurate: " : "Fastest: ", ...described(fastest, data))];
  if (next?.msLow <= fastest.msHigh) {
    lines[0].append(` Its time's 95% interval overlaps that of ${next.name} (${next.backend}).`);
  }
  if (best && best !== fastest) {
    lines.unshift(line("Most accurate: ", ...described(best, data)));
    const thrifty = fitting.find((row) => row.accuracy >= best.accuracyLow);
    if (thrifty && thrifty !== best) {
      lines.splice(1, thrifty === fastest ? 1 : 0, line("Fastest within its 95% interval: ", ...described(thrifty, data)));
    }
  }
  if (!best) lines.push(line("No accuracy was measured for these, so this compares cost alone."));
  return lines;
}

function startChooser(root) {
  const { choices, budgets: given } = JSON.parse(root.dataset.chooser);
  const form = root.querySelector("form"), fields = form.elements, table = root.querySelector("table");
  const part = (name) => root.querySelector(`[data-part=${name}]`);
  const rowsOf = (data, mentions, candidates) => data.methods.map(({ name, backend, points }) =>
    ({ name, backend, ...estimate(points, mentions, candidates) }));
  const button = (text, act) => element("button", { type: "button", onclick: () => { act(); show(); } }, text);
  let typed = false; // a size that the reader gave survives a change of data

  function resetSize() {
    [fields.mentions.value, fields.candidates.value] = choices[fields.data.value].start;
    typed = false;
  }

  function elsewhere(data, mentions, candidates) {
    const others = choices.filter((other) => other !== data && other.task === data.task
      && rowsOf(other, mentions, candidates).some((row) => row.ms !== undefined));
    return [
      element("p", {}, `This run covers ${coverage(data)}. Nothing is extrapolated. `, button("Use a measured size", resetSize)),
      element("p", {}, others.length ? "Your size is covered by: " : "No other run here covers your size.",
        ...others.map((other) => button(other.label, () => { fields.data.value = choices.indexOf(other); }))),
    ];
  }

  function show() {
    const data = choices[fields.data.value];
    part("data").textContent = `Measured at ${coverage(data)}. ${data.description}`;
    part("origin").href = `#${data.origin}`;
    const bad = [...fields].find((field) => !field.validity.valid);
    const [mentions, candidates] = [fields.mentions.valueAsNumber, fields.candidates.valueAsNumber];
    const rows = bad ? [] : rowsOf(data, mentions, candidates);
    part("result").hidden = rows.every((row) => row.kind === "outside");
    if (bad) {
      part("answer").replaceChildren(element("p", {}, `${bad.labels[0].firstChild.data.trim()}: ${bad.validationMessage}`));
    } else if (part("result").hidden) {
      part("answer").replaceChildren(...elsewhere(data, mentions, candidates));
    } else {
      const filled = [...Object.keys(LIMITS), "accuracy"].filter((name) => fields[name].value);
      const budgets = Object.fromEntries(filled.map((name) => [name, fields[name].valueAsNumber]));
      const { fitting, best } = recommend(rows, budgets);
      const rest = rows.filter((row) => !fitting.includes(row));
      fillTable(table, data, [...fitting, ...rest], budgets, fitting);
      part("answer").replaceChildren(...advice(data, rows, fitting, best));
    }
    const cautions = rows.some((row) => row.accuracy !== undefined) ? data.cautions : [];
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
