// Turns the script's value into the run's result.

import natives from "onemcp:engine";
import { toContentForm, markCycle, createStyle } from "./json.js";
import { inspect } from "./platform/inspect.js";
import { Timeout } from "./timers.js";

const INSPECT = Symbol.for("nodejs.util.inspect.custom");

/** The settled value of each promise or iterator in the result, which may be serialized more than once. */
const settledValues = new Map();
/** @type {Set<any>} */
const unsettled = new Set();
/** @type {string[]} */
let blocks = [];
let returnsData = false;

/** Makes the result JSON even if it is a string, with content blocks left where they are. */
export const enableDataResult = () => void (returnsData = true);

/**
 * Returns true if `value` is MCP content that must be returned as a content block.
 * @param {any} value
 */
function isContentBlock(value) {
  switch (returnsData ? undefined : value?.type) {
    case "image":
    case "audio":
      return typeof value.data === "string" && typeof value.mimeType === "string";
    case "resource":
      return (
        typeof value.resource?.uri === "string" && typeof (value.resource.text ?? value.resource.blob) === "string"
      );
    case "resource_link":
      return typeof value.uri === "string" && typeof value.name === "string";
    default:
      return false;
  }
}

/**
 * @param {any} value
 * @param {string} key
 * @returns {unknown}
 */
function toResultForm(value, key) {
  if (settledValues.has(value)) {
    const settled = settledValues.get(value);
    return Object(settled) === settled ? toResultForm(settled, key) : settled;
  }
  if (value instanceof Promise || value[Symbol.toStringTag] === "AsyncGenerator") {
    unsettled.add(value);
    return null;
  }
  if (isContentBlock(value)) {
    blocks.push(JSON.stringify(value));
    return `[${value.type} block ${blocks.length}: ${value.mimeType ?? value.uri ?? value.resource.uri}]`;
  }
  if (typeof value === "function") return `[Function ${value.name || "(anonymous)"}]`;
  if (value instanceof Iterator) settledValues.set(value, [...value]);
  const form = settledValues.get(value) ?? toContentForm(value, key);
  // A Blob or a Response keeps its content in private fields, and shows it only to the console.
  return form === value && value[INSPECT] && Object.keys(value).length === 0 ? inspect(value) : form;
}

const RESULT = createStyle(toResultForm, markCycle, "type");

/**
 * Returns true if the script returned a value. The handle from a trailing `setTimeout(…)` does not count.
 * @param {unknown} value
 */
export const isReturnValue = (value) => value !== undefined && !(value instanceof Timeout);

/**
 * Ends the run with `value`. If it contains pending promises, returns a promise that settles after them instead.
 * @param {unknown} value
 * @returns {Promise<unknown> | undefined}
 */
export function returnResult(value) {
  if (!isReturnValue(value)) return void natives.returned(undefined, []);
  if (Object(value) !== value && !returnsData) return void natives.returned(String(value), []);
  blocks = [];
  const text = natives.stringify(value, RESULT, "");
  if (unsettled.size > 0) {
    const sources = [...unsettled];
    unsettled.clear();
    const settle = (/** @type {any} */ source) => (source instanceof Promise ? source : Array.fromAsync(source));
    return Promise.all(sources.map(async (source) => settledValues.set(source, await settle(source))));
  }
  const onlyBlocks = blocks.length > 0 && (Array.isArray(value) ? value.every(isContentBlock) : isContentBlock(value));
  return void natives.returned(onlyBlocks ? undefined : text, blocks);
}
