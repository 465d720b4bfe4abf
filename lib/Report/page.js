const collator = new Intl.Collator("en", { numeric: true });

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const isNumber = heading.classList.contains("number");
    const wasAscending = heading.getAttribute("aria-sort") === "ascending";
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", wasAscending ? "descending" : "ascending");

    const getKey = (row) => {
      const cell = row.cells[heading.cellIndex];
      return isNumber ? cell.dataset.key : cell.textContent;
    };
    const rows = Array.from(table.tBodies[0].rows, (row) => [getKey(row), row]);
    // Empty cells come last in either direction.
    rows.sort(([a], [b]) =>
      !a || !b ? !a - !b : (wasAscending ? -1 : 1) * (isNumber ? a - b : collator.compare(a, b)));
    for (const [, row] of rows) table.tBodies[0].append(row);
  });
}
