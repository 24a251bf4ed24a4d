"use strict";

const collator = new Intl.Collator("en", { numeric: true });

/** Returns a cell's number, its text, or null if it is empty. */
function getSortKey(cell) {
  if (cell.dataset.value) return Number(cell.dataset.value);
  const text = cell.textContent.trim();
  if (!cell.classList.contains("number")) return text || null;
  // A comma before three digits separates thousands. Any other comma ends the first number.
  const number = Number.parseFloat(text.replaceAll(/,(?=\d{3})/g, ""));
  return Number.isNaN(number) ? null : number;
}

/** Sorts by the column of `header`, or reverses its order. Empty cells always come last. */
function sortTable(header) {
  const previousOrder = header.ariaSort;
  const isDescending = previousOrder ? previousOrder === "ascending" : header.matches(".number");
  for (const otherHeader of header.parentElement.cells) otherHeader.ariaSort = null;
  header.ariaSort = isDescending ? "descending" : "ascending";

  const body = header.closest("table").tBodies[0];
  const entries = [...body.rows].map((row) => [getSortKey(row.cells[header.cellIndex]), row]);
  entries.sort(([a], [b]) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const order = typeof a === "number" ? a - b : collator.compare(a, b);
    return isDescending ? -order : order;
  });
  body.append(...entries.map(([, row]) => row));
}

/** Expands the element that `hash` names and the sections around it, and scrolls to it. */
function revealTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let element = target; element; element = element.parentElement) {
    if (element instanceof HTMLDetailsElement) element.open = true;
  }
  target?.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const header = event.target.closest("th");
  const link = event.target.closest("a");
  if (header) sortTable(header);
  if (link) revealTarget(link.hash);
});
addEventListener("hashchange", () => revealTarget(location.hash));
revealTarget(location.hash);
