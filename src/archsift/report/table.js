// A table holds all its trials as columns of data, and only one page of them as elements.
const CELLS_A_PAGE = 4000, FEWEST_ROWS = 20, MOST_ROWS = 200;
const LONG_TEXT = 40, LONG_NAME = 20;
const collator = new Intl.Collator("en", { numeric: true });

// Users' text only ever becomes a text node, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// In either direction, final numbers come first, then partial ones, then text, then empty cells.
function compare({ values, partial }, first, second, sign) {
  const group = (row) =>
    values[row] === null ? 3 : typeof values[row] === "string" ? 2 : Number(partial?.[row] != null);
  const a = values[first], b = values[second];
  if (group(first) !== group(second) || a === b) return group(first) - group(second);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function cell(column, row) {
  const value = column.values[row], text = shown(value);
  const made = element("td", { className: column.isNumeric ? "n" : "" });
  if (value === null) return made;
  if (column.kind === "link") {
    made.append(element("a", { href: `#trial-${value}` }, text));
    made.firstChild.dataset.trial = value;
  } else if (column.kind === "copy") {
    made.append(element("button", { title: `Copy the config of trial ${value} as JSON` }, "Copy"));
    made.firstChild.dataset.copy = value;
  } else if (column.kind === "failure") {
    const link = column.links[row], excerpt = column.excerpts[row];
    made.append(element("span", { className: "failed" }, text));
    if (link) made.append(" ", element("a", { href: link }, "log"));
    if (excerpt) {
      const summary = element("summary", {}, "details");
      made.append(element("details", { className: "long" }, summary, element("pre", {}, excerpt)));
    }
  } else {
    if (column.partial?.[row] != null) {
      made.append(element("small", {}, `partial, step ${column.partial[row]}:`), " ");
      made.classList.add("partial");
    }
    made.append(text);
    if (text !== String(value)) made.title = value;
  }
  if (column.kind === "guess") made.classList.add("guess");
  if (text.length > LONG_TEXT) made.classList.add("long");
  return made;
}

// Its `view` is all that the reader has set, as plain data. `onChange` is called when they set it.
class Table {
  constructor(root, columns, onChange) {
    Object.assign(this, { root, onChange, numbers: columns[0].values, columns: new Map() });
    for (const column of columns) {
      // A choice may be called "state" too. A key outlasts a rewritten report's new columns.
      column.key = column.name;
      while (this.columns.has(column.key)) column.key += "_";
      this.columns.set(column.key, column);
    }
    this.size = Math.min(MOST_ROWS, Math.max(FEWEST_ROWS, Math.floor(CELLS_A_PAGE / columns.length)));
    root.querySelector("thead tr").append(...columns.map((column) => this.heading(column)));
    root.querySelector(".previous").onclick = () => this.change({ page: this.view.page - 1 });
    root.querySelector(".next").onclick = () => this.change({ page: this.view.page + 1 });
    root.querySelector(".clear").onclick = () => this.change({ filters: [] });
  }

  heading(column) {
    if (column.kind === "copy") return element("th", { className: "unfiltered" }, column.name);
    column.isNumeric = column.values.some((value) => typeof value === "number");
    column.hasText = column.values.some((value) => typeof value === "string");
    const isLong = column.name.length > LONG_NAME;
    const name = isLong ? column.name.split(/(?<=[_.])/).flatMap((piece) => [piece, element("wbr")]) : [column.name];
    const button = element("button", { onclick: () => this.sort(column) }, ...name);
    const oninput = () => this.change({ filters: [...this.without("filters", column), [column.key, column.input.value]] });
    column.input = element("input", { size: 1, ariaLabel: `Filter ${column.name}`, autocapitalize: "off", oninput });
    column.heading = element("th", { className: column.isNumeric ? "n" : "" }, button, column.input);
    column.heading.classList.toggle("wraps", isLong);
    return column.heading;
  }

  without(setting, column) {
    return this.view[setting].filter(([key]) => key !== column.key);
  }

  // Earlier sorts stay, to break ties.
  sort(column) {
    const sign = column.heading.ariaSort === "descending" ? 1 : -1;
    this.change({ sorts: [...this.without("sorts", column), [column.key, sign]] });
  }

  change(settings) {
    this.show({ ...this.view, page: 0, ...settings });
    this.onChange();
  }

  show({ filters = [], sorts = [], page = 0 } = {}) {
    const known = (pairs) => pairs.filter(([key, value]) => value && this.columns.has(key));
    this.view = { filters: known(filters), sorts: known(sorts) };
    this.rows = this.sorted(this.filtered());
    this.view.page = page * this.size < this.rows.length ? page : 0;
    this.draw();
  }

  // A filter that is not understood keeps every row, and says why.
  filtered() {
    const texts = new Map(this.view.filters), problems = [];
    let rows = [...this.numbers.keys()];
    for (const column of this.columns.values()) {
      if (!column.input) continue;
      const text = texts.get(column.key) ?? "", { passes, problem } = filterFor(text, column);
      if (column.input.value !== text) column.input.value = text;
      column.input.ariaInvalid = problem ? "true" : null;
      if (problem) problems.push(`The filter “${text}” on ${column.name} is not understood, and is ignored: ${problem}.`);
      else if (text) rows = rows.filter((row) => passes(column.values[row]));
    }
    this.root.querySelector(".problems").textContent = problems.join(" ");
    return rows;
  }

  sorted(rows) {
    this.root.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    for (const [key, sign] of this.view.sorts) {
      const column = this.columns.get(key);
      rows.sort((first, second) => compare(column, first, second, sign));
    }
    const [key, sign] = this.view.sorts.at(-1) ?? [];
    if (sign) this.columns.get(key).heading.ariaSort = sign > 0 ? "ascending" : "descending";
    return rows;
  }

  draw() {
    const { root, rows, size, numbers, view } = this, start = view.page * size;
    const columns = [...this.columns.values()];
    const lines = rows.slice(start, start + size).map((row) => {
      const className = String(numbers[row]) === root.dataset.winner ? "winner" : "";
      return element("tr", { className }, ...columns.map((column) => cell(column, row)));
    });
    root.querySelector("tbody").replaceChildren(...lines);
    root.querySelector(".scrolls").scrollTop = 0;
    const [clear, previous, next] = root.querySelectorAll(".pager button");
    clear.hidden = !view.filters.length;
    previous.hidden = next.hidden = rows.length <= size;
    previous.disabled = start === 0;
    next.disabled = start + size >= rows.length;
    const count = (number) => number.toLocaleString("en");
    const parts = [];
    if (rows.length < numbers.length) parts.push(`The filters keep ${count(rows.length)} of ${count(numbers.length)}.`);
    if (rows.length > size) parts.push(`Rows ${count(start + 1)} to ${count(start + lines.length)} of ${count(rows.length)}.`);
    root.querySelector("output").value = parts.join(" ");
  }

  // Go to a trial's row, and drop the filters if they hide it.
  reveal(number) {
    const row = this.numbers.indexOf(number);
    if (row < 0) return;
    if (!this.rows.includes(row)) this.show({ sorts: this.view.sorts });
    const place = this.rows.indexOf(row);
    this.change({ page: Math.floor(place / this.size) });
    const line = this.root.querySelector("tbody").rows[place % this.size];
    line.classList.add("found");
    line.cells[0].scrollIntoView({ block: "center" });
  }
}
