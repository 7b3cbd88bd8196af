// `util.format`: the arguments of `console.log` as one line.
import { inspect } from "./inspect.js";

const BUILT_IN_TO_STRING = new Set([Object, Array, Error, Date, RegExp].map(({ prototype }) => prototype.toString));

/** @param {unknown} value @param {(value: any) => number} convert */
const formatNumeric = (value, convert) => (typeof value === "symbol" ? "NaN" : inspect(convert(value)));

/** @type {Record<string, (value: any) => string>} */
const SPECIFIERS = {
  s(value) {
    if (typeof value === "number" || typeof value === "bigint") return inspect(value);
    const plain =
      typeof value === "object" && (typeof value?.toString !== "function" || BUILT_IN_TO_STRING.has(value.toString));
    return plain ? inspect(value, { depth: 0 }) : String(value);
  },
  d: (value) => (typeof value === "bigint" ? inspect(value) : formatNumeric(value, Number)),
  i: (value) => (typeof value === "bigint" ? inspect(value) : formatNumeric(value, Number.parseInt)),
  f: (value) => formatNumeric(value, Number.parseFloat),
  j(value) {
    try {
      return String(JSON.stringify(value));
    } catch (error) {
      if (/circular/i.test(String(error))) return "[Circular]";
      throw error;
    }
  },
  o: (value) => inspect(value, { depth: 4 }),
  O: (value) => inspect(value),
  c: () => "",
};

/** @param {object | undefined} options @param {unknown[]} values */
export function formatWithOptions(options, ...values) {
  const [first] = values;
  let consumedCount = 0;
  let text = "";
  if (typeof first === "string") {
    if (values.length === 1) return first;
    consumedCount = 1;
    text = first.replace(/%([sdifjoOc%])/g, (match, letter) => {
      if (letter === "%") return "%";
      return consumedCount < values.length ? SPECIFIERS[letter](values[consumedCount++]) : match;
    });
  }
  for (; consumedCount < values.length; consumedCount++) {
    const value = values[consumedCount];
    text += (consumedCount ? " " : "") + (typeof value === "string" ? value : inspect(value, options));
  }
  return text;
}

/** @param {unknown[]} values */
export const format = (...values) => formatWithOptions(undefined, ...values);
