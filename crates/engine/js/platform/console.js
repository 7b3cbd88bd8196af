// `console`. Warnings and errors go to stderr, the rest to stdout.
import { print } from "../host.js";
import { formatWithOptions } from "./format.js";
import { inspect } from "./inspect.js";
import { formatTable } from "./table.js";

/** Node stops at 2, but a model cannot expand an `[Object]`. */
const MAX_DEPTH = 16;

/** @param {unknown[]} values */
const format = (...values) => formatWithOptions({ depth: MAX_DEPTH }, ...values);

let indent = "";
/** @type {Map<string, number>} */
const counts = new Map();
/** @type {Map<string, number>} */
const timers = new Map();

/** @param {1 | 2} stream @param {string} text */
const write = (stream, text) => print(stream, `${indent ? indent + text.replaceAll("\n", `\n${indent}`) : text}\n`);

/** @param {unknown[]} values */
const log = (...values) => write(1, format(...values));

/** @param {unknown[]} values */
const error = (...values) => write(2, format(...values));

/** @param {unknown[]} label */
function group(...label) {
  if (label.length > 0) log(...label);
  indent += "  ";
}

/** @param {string} label @param {unknown[]} values */
function timeLog(label = "default", ...values) {
  const start = timers.get(`${label}`);
  if (start === undefined) return error(`Warning: No such label '${label}' for console.time()`);
  const ms = Date.now() - start;
  log("%s: %s", label, ms < 1000 ? `${ms}ms` : `${(ms / 1000).toFixed(3)}s`, ...values);
}

export const console = {
  log,
  info: log,
  debug: log,
  dirxml: log,
  warn: error,
  error,
  group,
  groupCollapsed: group,
  groupEnd() {
    indent = indent.slice(2);
  },
  /** @param {unknown} value @param {object} [options] */
  dir: (value, options) => write(1, inspect(value, options)),
  /** @param {unknown} data @param {string[]} [columns] */
  table: (data, columns) =>
    typeof data === "object" && data !== null ? write(1, formatTable(data, columns)) : log(data),
  /** @param {unknown[]} values */
  trace: (...values) => write(2, values.length > 0 ? `Trace: ${format(...values)}` : "Trace"),
  /** @param {unknown} condition @param {unknown[]} values */
  assert(condition, ...values) {
    if (condition) return;
    if (typeof values[0] === "string") error(`Assertion failed: ${values[0]}`, ...values.slice(1));
    else error("Assertion failed", ...values);
  },
  count(label = "default") {
    const count = (counts.get(`${label}`) ?? 0) + 1;
    counts.set(`${label}`, count);
    write(1, `${label}: ${count}`);
  },
  countReset(label = "default") {
    counts.delete(`${label}`);
  },
  time(label = "default") {
    timers.set(`${label}`, Date.now());
  },
  timeLog,
  timeEnd(label = "default") {
    timeLog(label);
    timers.delete(`${label}`);
  },
  // As in Node, this does nothing when the output is no terminal.
  clear() {},
};
