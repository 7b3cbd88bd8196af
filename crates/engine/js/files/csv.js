// `fs.csv`. A file that could be read in two ways is an error that names the row and the option to pass.

import natives from "onemcp:platform";
import { flattenBatches } from "./batches.js";
import { isTotalLabel, looksLikeSecondHeader } from "./csv-checks.js";
import { readTextChunks } from "./text.js";

const DELIMITERS = [",", ";", "\t", "|"];
const SAMPLE_LENGTH = 1 << 14;
/** Text is parsed in slices of about this length, so that a row is garbage before the collector has to move it. */
const SLICE_LENGTH = 1 << 15;
/** Excel's first line that names the delimiter. */
const DELIMITER_LINE = /^"?sep=(.)"?\r?\n/i;
/** A line after the file's last. It is a record of its own unless a quote is still open. */
const END_MARKER = "\u0003";

/** @param {string} delimiter */
const createParser = (delimiter) => natives.createCsvParser(delimiter.charCodeAt(0));

/** @param {string[]} fields */
const isBlank = (fields) => fields.every((field) => field.trim() === "");

/**
 * Returns the delimiter that splits the most records of `sample` into one number of fields.
 * @param {string} sample
 */
function detectDelimiter(sample) {
  const candidates = DELIMITERS.map((delimiter) => {
    const lengths = createParser(delimiter)(`${sample}\n`)
      .filter((fields) => !isBlank(fields))
      .map((fields) => fields.length);
    const [width = 1] = lengths;
    return {
      delimiter,
      width,
      matchCount: width > 1 ? lengths.filter((length) => length === width).length : 0,
      lengths,
    };
  });
  // Below a title, no delimiter splits the first record. One that splits most others then reveals the title.
  const splitsMost = (/** @type {{lengths: number[]}} */ { lengths }) =>
    lengths.filter((length) => length > 1).length * 2 > lengths.length;
  const [best] = candidates.toSorted((left, right) => right.matchCount - left.matchCount || right.width - left.width);
  return (best.matchCount > 0 ? best : (candidates.find(splitsMost) ?? best)).delimiter;
}

/**
 * Yields the records in batches.
 * @param {unknown} path
 * @param {string | undefined} delimiter
 * @param {string | undefined} encoding
 * @param {(problem: string) => Error} createError
 */
async function* readRecordBatches(path, delimiter, encoding, createError) {
  let parse;
  /** Held back, so that the first batch of a small file includes its last line. @type {string[][]} */
  let pending = [];
  for await (let text of readTextChunks(path, encoding)) {
    if (text === "") continue;
    // The first batch is not sliced, because it is the sample for the checks of the header.
    const sliceLength = parse ? SLICE_LENGTH : text.length;
    if (!parse) {
      if (text.includes("\0")) throw createError('it contains NUL bytes. If it is UTF-16, pass encoding: "utf-16le"');
      const declaration = DELIMITER_LINE.exec(text);
      text = text.slice(declaration?.[0].length);
      parse = createParser(delimiter ?? declaration?.[1] ?? detectDelimiter(text.slice(0, SAMPLE_LENGTH)));
    }
    for (let start = 0, end = 0; start < text.length; start = end) {
      end = text.indexOf("\n", start + sliceLength) + 1 || text.length;
      yield pending;
      pending = parse(text.slice(start, end));
    }
  }
  if (!parse) return;
  const records = parse(`\n${END_MARKER}\n`);
  const isClosed = records.pop()?.[0] === END_MARKER;
  yield pending.concat(records);
  if (!isClosed) throw createError("the next row has a quote that is never closed");
}

/**
 * Returns the column names of a header record, without the empty ones at its end.
 * @param {string[]} fields
 * @param {(problem: string) => Error} createError
 */
function parseHeader(fields, createError) {
  const names = fields.map((field) => field.trim());
  names.length = names.findLastIndex(Boolean) + 1;
  const columns = names.map((name, index) => name || `column${index + 1}`);
  if (new Set(columns).size === columns.length) return columns;
  const duplicate = columns.find((name, index) => columns.indexOf(name) < index);
  throw createError(`the header has "${duplicate}" twice. Pass header: false to get arrays`);
}

/**
 * Both engines create an object literal several times faster than they assign its properties one by one.
 * @param {string[]} columns
 * @param {boolean} trims
 * @returns {(fields: string[]) => Record<string, string>}
 */
function compileRowConstructor(columns, trims) {
  // Unless it is computed, the key `__proto__` sets the prototype.
  const formatKey = (/** @type {string} */ name) => (name === "__proto__" ? '["__proto__"]' : JSON.stringify(name));
  const members = columns.map((name, index) => `${formatKey(String(name))}: fields[${index}]${trims ? ".trim()" : ""}`);
  return /** @type {any} */ (new Function("fields", `return { ${members} };`));
}

/**
 * Yields in batches each row that is not blank: an object of strings, or with `header: false` an array.
 * @param {unknown} path
 * @param {{delimiter?: string, encoding?: string, header?: boolean | string[], skipRows?: number, strict?: boolean}} [options]
 *   A `header` array names the columns of a file that has no header.
 */
async function* readRowBatches(path, { delimiter, encoding, header = true, skipRows = 0, strict = true } = {}) {
  if (delimiter !== undefined && !/^[\t -!#-~]$/.test(delimiter))
    throw new TypeError(`delimiter must be one ASCII character, not ${JSON.stringify(delimiter)}`);
  let rowNumber = 0;
  const createError = (/** @type {string} */ problem) =>
    new SyntaxError(`Cannot read ${path} as CSV${rowNumber ? `, at row ${rowNumber}` : ""}: ${problem}.`);
  let columns = Array.isArray(header) ? header : undefined;
  /** @type {ReturnType<typeof compileRowConstructor> | undefined} */
  let createRow;
  let isPadded = false;
  /** A row that is a total if it is the last. @type {Record<string, string> | undefined} */
  let possibleTotal;
  const createNonDataError = (/** @type {string} */ kind, /** @type {string[]} */ fields) =>
    createError(
      `it looks like ${kind}, not data (${fields.join(", ")}). Pass strict: false to get it, and drop it in the script`,
    );
  for await (const records of readRecordBatches(path, delimiter, encoding, createError)) {
    const rows = [];
    try {
      for (const fields of records) {
        rowNumber++;
        if (rowNumber <= skipRows || (fields[0].trim() === "" && isBlank(fields))) continue;
        if (!header) {
          rows.push(fields);
        } else if (!columns) {
          columns = parseHeader(fields, createError);
          isPadded = fields.length > 1 && fields.slice(1).every((field) => field.startsWith(" "));
        } else {
          const count = columns.length;
          if (fields.length < count || (fields.length > count && !isBlank(fields.slice(count)))) {
            const advice =
              "Check the delimiter and quotes. Pass skipRows for rows above the header, or header: false to get arrays";
            throw createError(
              `it has ${fields.length} fields, and the header (${columns.join(", ")}) has ${count}. ${advice}`,
            );
          }
          if (strict && !createRow && header === true && looksLikeSecondHeader(fields, records))
            throw createNonDataError("units or a second header", fields);
          createRow ??= compileRowConstructor(columns, isPadded);
          const row = createRow(fields);
          if (possibleTotal) rows.push(possibleTotal);
          possibleTotal = strict && isTotalLabel(fields[0] || fields.find(Boolean)) ? row : undefined;
          if (!possibleTotal) rows.push(row);
          else if (fields.includes("")) throw createNonDataError("a total", fields);
        }
      }
    } finally {
      // The rows above an invalid one come before its error.
      yield rows;
    }
  }
  if (possibleTotal) throw createNonDataError("a total", Object.values(possibleTotal));
}

/** @param {Parameters<typeof readRowBatches>} parameters */
export const readCsv = (...parameters) => flattenBatches(readRowBatches(...parameters));
