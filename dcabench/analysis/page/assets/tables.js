// Sorting, filtering and saving the rows in view.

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
// "not" belongs to the next word: "supported" does not find "not supported".
function filterRows(block, query) {
  const words = query.toLowerCase().replace(/\s+/g, " ").match(/(not )?\S+/g) ?? [];
  const rows = [...block.querySelector("tbody").rows];
  for (const row of rows) {
    const text = [...row.cells].map(textOf).join(" ").toLowerCase();
    const whole = text.split(/[\s,;]+/), affirmed = text.replace(/\bnot \S+/g, "not");
    row.hidden = !words.every((word) => (word.includes(" ") ? text : isNaN(word) ? affirmed : whole).includes(word));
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
    columns.push(["Warnings", (row) => quoted([...new Set([...row.querySelectorAll(".doubt")].map((mark) => mark.title))].join("; "))]);
  }
  // On every row, so that no accuracy is copied without its cautions.
  const notes = [...block.querySelectorAll(".saved")].map(textOf).join(" ");
  if (notes) columns.push(["Notes", () => quoted(notes)]);
  const lines = [columns.map(([name]) => quoted(name)), ...rows.map((row) => columns.map(([, read]) => read(row)))];
  return lines.map((line) => `${line.join(",")}\r\n`).join("");
}

// As `assemble` in tables.py, with only the rows at these places, in this order.
function assemble(blocks, places) {
  let text = "";
  for (const [head, rows, foot, room, continued] of blocks) {
    let used = 0;
    text += head;
    for (const [height, piece] of places.flatMap((place) => rows[place] ?? [])) {
      if (room && used + height > room) [text, used] = [text + foot + continued, 0];
      [text, used] = [text + piece, used + height];
    }
    text += foot;
  }
  return text;
}

for (const block of document.querySelectorAll(".table")) {
  for (const sorter of block.querySelectorAll("thead button")) {
    sorter.addEventListener("click", () => sortBy(sorter.parentNode));
  }
  block.querySelector("[type=search]")?.addEventListener("input", ({ target }) => filterRows(block, target.value));
  const body = block.querySelector("tbody"), unsorted = [...body.rows];
  for (const link of block.querySelectorAll("a[download]")) {
    link.addEventListener("click", () => {
      const places = [...body.rows].filter((row) => !row.hidden).map((row) => unsorted.indexOf(row));
      // Without the byte order mark, Excel does not read UTF-8.
      const text = link.dataset.blocks ? assemble(JSON.parse(link.dataset.blocks), places) : `\ufeff${csvOf(block)}`;
      link.href = `data:application/octet-stream,${encodeURIComponent(text)}`;
    });
  }
}
