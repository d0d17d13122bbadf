// Formulas in Python's syntax, parsed into functions of a point. No text is ever executed.

// A model's shapes use the last four. The report holds the grids of the rank counts that have one.
const FUNCTIONS = new Map([
  ["log2", Math.log2], ["sqrt", Math.sqrt], ["min", Math.min], ["max", Math.max],
  ["ceil", (value) => Math.ceil(value - 1e-9)],
  ["edge", (ranks, dimensions, index) => report.grids?.[dimensions]?.[ranks]?.[index] ?? ranks ** (1 / dimensions)],
]);
const OPERATORS = {
  "+": (a, b) => a + b, "-": (a, b) => a - b, "*": (a, b) => a * b, "/": (a, b) => a / b, "**": Math.pow,
};
const parsedFormulas = new Map();

/** A function of a point, with the set of its parameters as `names`. Throws for text that is no formula. */
function formula(text) {
  if (!parsedFormulas.has(text)) parsedFormulas.set(text, parseFormula(text));
  return parsedFormulas.get(text);
}

function parseFormula(text) {
  const pattern = /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|[\p{L}_][\p{L}\p{N}_]*|\*\*|\S/giu;
  const tokens = (text.replaceAll("^", "**").match(pattern) ?? []).reverse();
  const names = new Set();
  const take = (...wanted) => (wanted.includes(tokens.at(-1)) ? tokens.pop() : null);
  const fail = () => { throw new Error(`"${text}" is not a number, nor a formula such as 1000*p`); };
  const apply = (operator, left, right) => (point) => OPERATORS[operator](left(point), right(point));

  function chain(operand, ...operators) {
    let value = operand();
    for (let operator; (operator = take(...operators)); ) value = apply(operator, value, operand());
    return value;
  }
  const sum = () => chain(() => chain(signed, "*", "/"), "+", "-");

  function signed() {
    const sign = take("+", "-");
    if (sign) return apply(sign, () => 0, signed());
    const base = atom();
    return take("**") ? apply("**", base, signed()) : base;
  }

  function atom() {
    const token = tokens.pop() ?? fail();
    if (token === "(") {
      const inner = sum();
      return take(")") ? inner : fail();
    }
    if (/^\.?\d/.test(token)) return () => Number(token);
    if (!/^[\p{L}_]/u.test(token)) fail();
    if (FUNCTIONS.has(token) && take("(")) {
      const given = [sum()];
      while (take(",")) given.push(sum());
      return take(")") ? (point) => FUNCTIONS.get(token)(...given.map((each) => each(point))) : fail();
    }
    names.add(token);
    return (point) => point[token];
  }

  const whole = sum();
  return tokens.length ? fail() : Object.assign((point) => whole(point), { names });
}
