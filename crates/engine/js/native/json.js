// The JSON natives, on the browser's own parser and serializer where those are exact.

/** @import { Style } from "onemcp:engine" */

const { parse: builtInParse, stringify: builtInStringify, isRawJSON } = /** @type {any} */ (JSON);
const toBigInt = BigInt;
/** An integer beyond 2^53 has this many digits or more. */
const LONG_INTEGER_DIGITS = 16;
/** What precedes a number, with its sign. Digits that follow a quote are a string. */
const NUMBER_PREFIX = /(?:^|[\s,:[])-?$/;

/** @param {number} code */
const isDigit = (code) => code >= 48 && code <= 57;

/** It tests indexes that are too close together for such an integer to fit between. @param {string} text */
function hasLongInteger(text) {
  for (let index = LONG_INTEGER_DIGITS - 1; index < text.length; index += LONG_INTEGER_DIGITS) {
    if (!isDigit(text.charCodeAt(index))) continue;
    let start = index;
    while (start > 0 && isDigit(text.charCodeAt(start - 1))) start--;
    while (index + 1 < text.length && isDigit(text.charCodeAt(index + 1))) index++;
    if (index - start >= LONG_INTEGER_DIGITS - 1 && NUMBER_PREFIX.test(text.slice(Math.max(start - 2, 0), start)))
      return true;
  }
  return false;
}

/** @type {(key: string, value: unknown, context: {source: string}) => unknown} */
const reviveLargeInteger = (_, value, context) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context.source)
    ? toBigInt(context.source)
    : value;

/** @param {string} text */
export function parse(text) {
  try {
    return hasLongInteger(text) ? builtInParse(text, reviveLargeInteger) : builtInParse(text);
  } catch {
    return undefined;
  }
}

/** @param {unknown} value @param {Style} style @param {string} gap @returns {string | undefined} */
export function stringify(value, style, gap) {
  try {
    if (style.isStandard) return builtInStringify(value, undefined, gap);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
  }
  return serializeMember(value, "", { style, gap, ancestors: [] });
}

/** @param {any} value @param {Style} style */
function needsConversion(value, { marker }) {
  if (Object(value) !== value)
    return typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value));
  const isOrdinary = Object.getPrototypeOf(value) === Object.prototype && !(marker && marker in value);
  return !(isOrdinary || Array.isArray(value)) || "toJSON" in value;
}

/**
 * @param {unknown} original
 * @param {string} key
 * @param {{style: Style, gap: string, ancestors: unknown[]}} writer `ancestors` holds each one before and after conversion.
 * @returns {string | undefined}
 */
function serializeMember(original, key, writer) {
  const { style, gap, ancestors } = writer;
  /** @type {any} */
  const value = needsConversion(original, style) ? style.convert(original, key) : original;
  if (typeof value === "bigint") return `${value}`;
  if (typeof value === "function") return undefined;
  if (typeof value !== "object" || value === null || isRawJSON(value)) return builtInStringify(value);
  if (ancestors.includes(original) || ancestors.includes(value)) return builtInStringify(style.cycle());
  const [isArray, indent] = [Array.isArray(value), gap && `\n${gap.repeat(ancestors.length / 2)}`];
  ancestors.push(original, value);
  const members = [];
  if (isArray) {
    for (let index = 0; index < value.length; index++)
      members.push(serializeMember(value[index], `${index}`, writer) ?? "null");
  } else {
    for (const name of Object.keys(value)) {
      const text = serializeMember(value[name], name, writer);
      if (text !== undefined) members.push(`${builtInStringify(name)}:${gap && " "}${text}`);
    }
  }
  ancestors.length -= 2;
  const body = members.length > 0 ? indent + gap + members.join(`,${indent}${gap}`) + indent : "";
  return isArray ? `[${body}]` : `{${body}}`;
}
