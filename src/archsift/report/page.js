// A table holds all its trials as columns of data, and only one page of them as elements.
const CELLS_A_PAGE = 4000, FEWEST_ROWS = 20, MOST_ROWS = 200;
const LONG_TEXT = 40;
const collator = new Intl.Collator("en", { numeric: true });

// Users' text only ever becomes a text node, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shown(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value ?? "");
  return String(Math.abs(value) >= 1e5 ? Math.round(value) : Number(value.toPrecision(5)));
}

// NaN unless the text is a number, which may end in k, M or G as a limit's may.
function numberIn(text) {
  const [, digits, suffix] = text.trim().match(/^(.*?)([kMG]?)$/);
  return digits ? Number(digits) * { "": 1, k: 1e3, M: 1e6, G: 1e9 }[suffix] : NaN;
}

// The test of a value that a filter's text stands for.
function filterFor(text) {
  const [, sign, rest] = text.trim().match(/^(<=|>=|!=|<|>|=|)\s*(.*)$/);
  if (!rest) return () => true;
  const number = numberIn(rest), words = rest.toLowerCase();
  const [low, high] = rest.split("..").map(numberIn);
  const numeric = (test) => (value) => typeof value === "number" && test(value);
  const equals = (value) => value === number || shown(value).toLowerCase() === words;
  if (!sign && low <= high) return numeric((value) => low <= value && value <= high);
  return {
    "<": numeric((value) => value < number),
    "<=": numeric((value) => value <= number),
    ">": numeric((value) => value > number),
    ">=": numeric((value) => value >= number),
    "=": equals,
    "!=": (value) => !equals(value),
    "": (value) => (typeof value === "string" ? value.toLowerCase().includes(words) : equals(value)),
  }[sign];
}

// Numbers come before text, and empty cells last, in either direction.
function compare(a, b, sign) {
  const group = (value) => (value === null ? 2 : typeof value === "string" ? 1 : 0);
  if (group(a) !== group(b) || a === b) return group(a) - group(b);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function cell(column, row) {
  const value = column.values[row], text = shown(value);
  const made = element("td", { className: column.isNumeric ? "n" : "" });
  if (value === null) return made;
  if (column.kind === "link") {
    made.append(element("a", { href: `#trial-${value}` }, text));
    made.firstChild.dataset.trial = value;
  } else if (column.kind === "failure") {
    const link = column.links[row], excerpt = column.excerpts[row];
    made.append(element("span", { className: "failed" }, text));
    if (link) made.append(" ", element("a", { href: link }, "log"));
    if (excerpt) {
      const summary = element("summary", {}, "details");
      made.append(element("details", { className: "long" }, summary, element("pre", {}, excerpt)));
    }
  } else {
    made.append(text);
    if (text !== String(value)) made.title = value;
  }
  if (column.kind === "guess") made.classList.add("guess");
  if (text.length > LONG_TEXT) made.classList.add("long");
  return made;
}

class Table {
  constructor(root, columns) {
    Object.assign(this, { root, columns, numbers: columns[0].values, page: 0 });
    this.order = [...this.numbers.keys()];
    this.size = Math.min(MOST_ROWS, Math.max(FEWEST_ROWS, Math.floor(CELLS_A_PAGE / columns.length)));
    root.querySelector("thead tr").append(...columns.map((column) => this.heading(column)));
    root.querySelector(".previous").onclick = () => this.show(this.page - 1);
    root.querySelector(".next").onclick = () => this.show(this.page + 1);
    this.filter();
  }

  heading(column) {
    column.isNumeric = column.values.some((value) => typeof value === "number");
    const button = element("button", { onclick: () => this.sort(column) }, column.name);
    const oninput = () => this.filter();
    column.input = element("input", { size: 1, ariaLabel: `Filter ${column.name}`, oninput });
    column.heading = element("th", { className: column.isNumeric ? "n" : "" }, button, column.input);
    if (column.name.length > LONG_TEXT) column.heading.classList.add("long");
    return column.heading;
  }

  sort(column) {
    const sign = column.heading.ariaSort === "descending" ? 1 : -1;
    for (const other of this.columns) other.heading.ariaSort = null;
    column.heading.ariaSort = sign > 0 ? "ascending" : "descending";
    this.order.sort((a, b) => compare(column.values[a], column.values[b], sign));
    this.filter();
  }

  filter() {
    this.rows = this.order;
    for (const column of this.columns.filter((own) => own.input.value)) {
      const passes = filterFor(column.input.value);
      this.rows = this.rows.filter((row) => passes(column.values[row]));
    }
    this.show(0);
  }

  show(page) {
    const { root, rows, size, numbers } = this, start = page * size;
    const lines = rows.slice(start, start + size).map((row) => {
      const className = String(numbers[row]) === root.dataset.winner ? "winner" : "";
      return element("tr", { className }, ...this.columns.map((column) => cell(column, row)));
    });
    this.page = page;
    root.querySelector("tbody").replaceChildren(...lines);
    root.querySelector(".scrolls").scrollTop = 0;
    const [previous, next] = root.querySelectorAll(".pager button");
    previous.hidden = next.hidden = rows.length <= size;
    previous.disabled = page === 0;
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
    if (!this.rows.includes(row)) {
      for (const column of this.columns) column.input.value = "";
      this.filter();
    }
    const place = this.rows.indexOf(row);
    this.show(Math.floor(place / this.size));
    const line = this.root.querySelector("tbody").rows[place % this.size];
    line.classList.add("found");
    line.cells[0].scrollIntoView({ block: "center" });
  }
}

const tables = {};
for (const [name, columns] of Object.entries(JSON.parse(document.getElementById("columns").text))) {
  tables[name] = new Table(document.querySelector(`[data-table=${name}]`), columns);
}

document.addEventListener("click", (event) => {
  const mark = event.target.closest("[data-trial]");
  if (mark) tables.trials.reveal(Number(mark.dataset.trial));
});
if (location.hash.startsWith("#trial-")) tables.trials?.reveal(Number(location.hash.slice(7)));

document.getElementById("copy")?.addEventListener("click", async () => {
  const json = document.getElementById("json"), answer = document.getElementById("copied");
  try {
    await navigator.clipboard.writeText(json.textContent);
    answer.value = "Copied.";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    json.parentElement.open = true;
    getSelection().selectAllChildren(json);
    answer.value = "The browser did not allow that. The config is selected for you to copy.";
  }
});
