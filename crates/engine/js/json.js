// JSON for scripts, for tool arguments and for results. A BigInt is written as its digits, and an
// integer that a double would round is read as a BigInt.

import natives from "onemcp:engine";

const { parse: builtInParse, stringify: builtInStringify } = JSON;
const { rawJSON } = /** @type {{rawJSON(text: string): object}} */ (/** @type {unknown} */ (JSON));
const { isArray } = Array;
const raw = rawJSON("0");
const MAX_INDENT_LENGTH = 10;

/** Captured before a script can replace it. The native parser calls it. */
export const toBigInt = BigInt;

/**
 * Applies `toJSON` and unboxes primitives, as `JSON.stringify` specifies.
 * @param {any} value
 * @param {string} key
 */
function toStandardForm(value, key) {
  const form = typeof value.toJSON === "function" ? value.toJSON(key) : value;
  if (form instanceof Number) return Number(form);
  if (form instanceof String) return String(form);
  if (form instanceof Boolean || form instanceof BigInt) return form.valueOf();
  // The native serializer accepts only real arrays, and `form` may be a proxy of one.
  return isArray(form) ? Array.from(form) : form;
}

/**
 * Like `toStandardForm`, but preserves the content of values that `JSON.stringify` serializes as `{}`.
 * @param {any} value
 * @param {string} key
 */
export function toContentForm(value, key) {
  if (value instanceof Set) return [...value];
  if (value instanceof Map) {
    const keys = new Set([...value.keys()].map((name) => (Object(name) === name ? undefined : String(name))));
    return keys.size === value.size && !keys.has(undefined) ? Object.fromEntries(value) : [...value];
  }
  if (typeof value.toJSON !== "function") {
    if (value instanceof Error) {
      const { name, message, cause, errors } = /** @type {AggregateError} */ (value);
      return Object.assign({ name, message, cause, errors }, value);
    }
    if (value instanceof RegExp) return String(value);
    if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
    if (value instanceof DataView) return [...new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
    // Typed arrays, iterators, Headers, URLSearchParams and the like.
    if (typeof value[Symbol.iterator] === "function" && !(value instanceof String)) {
      if (ArrayBuffer.isView(value) || Object.keys(value).length === 0) return [...value];
    }
  }
  return toStandardForm(value, key);
}

function throwCycleError() {
  throw new TypeError("Converting circular structure to JSON");
}

/**
 * @param {import("onemcp:engine").Style["convert"]} convert
 * @param {() => any} [cycle]
 * @param {string} [marker]
 * @returns {import("onemcp:engine").Style}
 */
export const createStyle = (convert, cycle = throwCycleError, marker = undefined) => ({ convert, cycle, marker, raw });

export const markCycle = () => "[Circular]";

const STANDARD = { ...createStyle(toStandardForm), isStandard: true };
const DESCRIPTION = createStyle(toContentForm, markCycle);
/** @type {import("onemcp:engine").Style["convert"]} */
function toDataForm(value, key) {
  if (value instanceof Promise)
    throw new TypeError(`${key ? `"${key}"` : "The value"} is a promise. Put await before it.`);
  return toContentForm(value, key);
}

const DATA = createStyle(toDataForm);
const ARGUMENTS = createStyle((value, key) => {
  if (typeof value === "number")
    throw new TypeError(`The argument "${key}" is ${value}, which JSON would send as null.`);
  return toDataForm(value, key);
});

/** @param {unknown} value */
export const stringifyArguments = (value) => natives.stringify(value, ARGUMENTS, "");

/**
 * Serializes a value that is written to a file.
 * @param {unknown} value
 */
export const stringifyData = (value) => natives.stringify(value, DATA, "");

/**
 * Formats any value as one line.
 * @param {unknown} value
 */
export const describeValue = (value) =>
  (typeof value === "object" && natives.stringify(value, DESCRIPTION, "")) || String(value);

/**
 * Calls QuickJS's serializer, which throws on a BigInt unless it has a `toJSON`.
 * @param {unknown} value
 * @param {(string | number)[]} keys
 * @param {any} space
 */
function stringifyKeys(value, keys, space) {
  const prototype = /** @type {{toJSON?: unknown}} */ (BigInt.prototype);
  if ("toJSON" in prototype) return builtInStringify(value, keys, space);
  prototype.toJSON = function () {
    return rawJSON(String(this));
  };
  try {
    return builtInStringify(value, keys, space);
  } finally {
    delete prototype.toJSON;
  }
}

Object.assign(JSON, {
  /**
   * @param {unknown} text
   * @param {any} reviver
   */
  parse(text, reviver) {
    if (typeof reviver !== "function") {
      const value = natives.parse(`${text}`);
      return value === undefined ? builtInParse(`${text}`) : value;
    }
    /** @type {(this: unknown, key: string, value: unknown, context?: {source?: string}) => unknown} */
    const reviveExactly = function (key, value, context) {
      const source = typeof value === "number" && !Number.isSafeInteger(value) ? (context?.source ?? "") : "";
      return reviver.call(this, key, /^-?\d+$/.test(source) ? toBigInt(source) : value, context);
    };
    return builtInParse(`${text}`, reviveExactly);
  },

  /**
   * @param {unknown} value
   * @param {any} replacer
   * @param {any} space
   */
  stringify(value, replacer, space) {
    if (isArray(replacer)) return stringifyKeys(value, replacer, space);
    if (typeof replacer === "function") {
      /** @type {(this: unknown, key: string, member: unknown) => unknown} */
      const replaceWithBigInt = function (key, member) {
        const replaced = replacer.call(this, key, member);
        return typeof replaced === "bigint" ? rawJSON(String(replaced)) : replaced;
      };
      return builtInStringify(value, replaceWithBigInt, space);
    }
    const indent = space instanceof Number || space instanceof String ? space.valueOf() : space;
    let gap = "";
    if (typeof indent === "number" && indent >= 1) gap = " ".repeat(Math.min(indent, MAX_INDENT_LENGTH));
    else if (typeof indent === "string") gap = indent.slice(0, MAX_INDENT_LENGTH).toWellFormed();
    return natives.stringify(value, STANDARD, gap);
  },
});
