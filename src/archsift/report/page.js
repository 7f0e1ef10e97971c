for (const [id, chart] of Object.entries(charts)) {
  Plotly.newPlot(id, chart.data, chart.layout, { responsive: true, displayModeBar: false });
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    for (const other of heading.parentElement.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].sort((...pair) => {
      const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
      if (a.dataset.n === undefined) return sign * a.textContent.localeCompare(b.textContent);
      // Empty cells go last in either direction.
      return (a.dataset.n === "") - (b.dataset.n === "") || sign * (a.dataset.n - b.dataset.n);
    });
    body.replaceChildren();
    for (const row of rows) body.append(row);
  });
}
