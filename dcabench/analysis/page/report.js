"use strict";

const collator = new Intl.Collator("en", { numeric: true });

function compare(a, b, sign) {
  // What was not measured goes last, in either direction.
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if ("order" in a.dataset && "order" in b.dataset) {
    return sign * (a.dataset.order - b.dataset.order);
  }
  return sign * collator.compare(a.textContent, b.textContent);
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const cell = (row) => row.cells[heading.cellIndex];
    body.append(...[...body.rows].sort((a, b) => compare(cell(a), cell(b), sign)));
  });
}

// Paper cannot be unfolded.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const details of unfolded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
});
