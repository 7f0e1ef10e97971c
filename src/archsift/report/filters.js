// What the text below a heading means.
function shown(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value ?? "");
  return String(Math.abs(value) >= 1e5 ? Math.round(value) : Number(value.toPrecision(5)));
}

// NaN unless the text is a number, which may end in k, M or G as a limit's may.
function numberIn(text) {
  const [, digits, suffix] = text.trim().match(/^(.*?)([kMG]?)$/);
  return digits ? Number(digits) * { "": 1, k: 1e3, M: 1e6, G: 1e9 }[suffix] : NaN;
}

// Either `passes`, the test of a value that the text stands for, or the `problem` with the text.
function filterFor(text, { isNumeric, hasText }) {
  const [, sign, rest] = text.trim().match(/^(<=|>=|!=|<|>|=|)\s*(.*)$/);
  if (!rest) return { passes: () => true };
  const number = numberIn(rest), words = rest.toLowerCase();
  const numeric = (test) => isNumeric
    ? { passes: (value) => typeof value === "number" && test(value) }
    : { problem: "the column has no numbers. Type a word, =word or !=word" };
  const [low, high, ...more] = rest.split("..").map(numberIn);
  if (!sign && isNumeric && !more.length && !isNaN(low + high)) {
    if (low > high) return { problem: "a range has its lower end first, as in 2..8" };
    return numeric((value) => low <= value && value <= high);
  }
  const comparison = {
    "<": (value) => value < number,
    "<=": (value) => value <= number,
    ">": (value) => value > number,
    ">=": (value) => value >= number,
  }[sign];
  if (isNaN(number) && isNumeric && (comparison || !hasText)) {
    return { problem: "type a number, a comparison such as >=0.9, or a range such as 2..8" };
  }
  if (comparison) return numeric(comparison);
  const equals = (value) => value === number || shown(value).toLowerCase() === words;
  const contains = (value) => (typeof value === "string" ? value.toLowerCase().includes(words) : equals(value));
  return { passes: { "=": equals, "!=": (value) => !equals(value), "": contains }[sign] };
}
