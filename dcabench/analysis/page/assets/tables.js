// Sorting, filtering and saving as CSV.

const collator = new Intl.Collator("en", { numeric: true });
const textOf = (node) => node.textContent.replace(/\s+/g, " ").trim();

function compare(a, b, sign) {
  // What was not measured goes last, in either direction.
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if ("order" in a.dataset && "order" in b.dataset) {
    return sign * (a.dataset.order - b.dataset.order);
  }
  return sign * collator.compare(a.textContent, b.textContent);
}

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const cell = (row) => row.cells[heading.cellIndex];
  body.append(...[...body.rows].sort((a, b) => compare(cell(a), cell(b), sign)));
}

// Every word must occur in the row. A number must be a whole cell or word: 5 does not find 35.
function filterRows(block, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = [...block.querySelector("tbody").rows];
  for (const row of rows) {
    const text = [...row.cells].map(textOf).join(" ").toLowerCase();
    const whole = text.split(/[\s,;]+/);
    row.hidden = !words.every((word) => (isNaN(word) ? text : whole).includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  block.querySelector("output").value = words.length ? `${shown} of ${rows.length} rows` : "";
}

// A spreadsheet would run text that starts like a formula.
const quoted = (text) => `"${(/^[=+\-@]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;

// The rows in view. Numbers are bare, with their intervals in columns of their own.
function csvOf(block) {
  const table = block.querySelector("table");
  const rows = [...table.tBodies[0].rows].filter((row) => !row.hidden);
  const columns = [];
  for (const heading of table.querySelectorAll("thead th:not(.links)")) {
    const name = textOf(heading), cell = (row) => row.cells[heading.cellIndex];
    columns.push([name, (row) => cell(row).dataset.order ?? quoted(textOf(cell(row)))]);
    if (rows.some((row) => "low" in cell(row).dataset)) {
      for (const end of ["low", "high"]) columns.push([`${name}, ${end}`, (row) => cell(row).dataset[end] ?? ""]);
    }
  }
  if (table.querySelector(".doubt")) {
    columns.push(["Warnings", (row) => quoted(row.querySelector(".doubt")?.title ?? "")]);
  }
  // On every row, so that no accuracy is copied without its cautions.
  const notes = [...block.querySelectorAll(".saved")].map(textOf).join(" ");
  if (notes) columns.push(["Notes", () => quoted(notes)]);
  const lines = [columns.map(([name]) => quoted(name)), ...rows.map((row) => columns.map(([, read]) => read(row)))];
  return lines.map((line) => `${line.join(",")}\r\n`).join("");
}

for (const block of document.querySelectorAll(".table")) {
  for (const sorter of block.querySelectorAll("thead button")) {
    sorter.addEventListener("click", () => sortBy(sorter.parentNode));
  }
  block.querySelector("[type=search]")?.addEventListener("input", ({ target }) => filterRows(block, target.value));
  block.querySelector(".csv").addEventListener("click", ({ target }) => {
    // Without the byte order mark, Excel does not read UTF-8.
    target.href = `data:text/csv;charset=utf-8,${encodeURIComponent(`\ufeff${csvOf(block)}`)}`;
  });
}
