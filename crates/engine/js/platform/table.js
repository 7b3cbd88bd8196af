// The box that `console.table` draws.
import { getPadding, getDisplayWidth } from "./inspect-layout.js";
import { inspect } from "./inspect.js";

/** @param {any} value */
function formatCell(value) {
  const wide = typeof value === "object" && value !== null && !Array.isArray(value) && Object.keys(value).length > 2;
  return inspect(value, { depth: wide ? -1 : 0, maxArrayLength: 3, breakLength: Infinity });
}

/** @param {any} data @param {string[] | undefined} columnNames @returns {[string, string[]][]} Each heading with its cells. */
function buildColumns(data, columnNames) {
  if (data instanceof Map || data instanceof Set) {
    /** @type {[string, string[]][]} */
    const keys = data instanceof Map ? [["Key", [...data.keys()].map(formatCell)]] : [];
    const values = [...data.values()];
    return [["(iteration index)", Object.keys(values)], ...keys, ["Values", values.map(formatCell)]];
  }
  /** @type {Record<string, string[]>} */
  const namedColumns = Object.create(null);
  /** @type {string[]} */
  const primitives = [];
  for (const [index, item] of Object.values(data).entries()) {
    const isObject = Object(item) === item;
    if (!isObject && !columnNames) primitives[index] = formatCell(item);
    for (const key of columnNames ?? (isObject ? Object.keys(item) : [])) {
      (namedColumns[key] ??= [])[index] = isObject && Object.hasOwn(item, key) ? formatCell(item[key]) : "";
    }
  }
  const columns = Object.entries(namedColumns);
  if (primitives.length > 0) columns.push(["Values", primitives]);
  return [["(index)", Object.keys(data)], ...columns];
}

/** @param {object} data @param {string[] | undefined} columnNames */
export function formatTable(data, columnNames) {
  const columns = buildColumns(data, columnNames);
  const sizes = columns.map(([heading, cells]) =>
    cells.reduce((widest, text) => Math.max(widest, getDisplayWidth(text)), getDisplayWidth(heading)),
  );
  const formatBorder = (/** @type {string} */ [left, middle, right]) =>
    left + sizes.map((size) => "─".repeat(size + 2)).join(middle) + right;
  const formatRow = (/** @type {string[]} */ cells) =>
    `│ ${cells.map((text, index) => text + getPadding(text, sizes[index])).join(" │ ")} │`;
  const rows = columns[0][1].map((_, index) => formatRow(columns.map(([, cells]) => cells[index] ?? "")));
  return [
    formatBorder("┌┬┐"),
    formatRow(columns.map(([heading]) => heading)),
    formatBorder("├┼┤"),
    ...rows,
    formatBorder("└┴┘"),
  ].join("\n");
}
