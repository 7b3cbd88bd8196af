// Deep equality, as node:assert and node:util define it.
import { toBytes, isBinary } from "../bytes.js";
import { areBytesEqual } from "../web/crypto.js";
import { URL } from "../web/url.js";

const BY_VALUE = [Date, Number, String, Boolean, BigInt];

// oxlint-disable-next-line eqeqeq -- loose equality is what the legacy assertions test
export const isLooselyEqual = (/** @type {unknown} */ a, /** @type {unknown} */ b) => a == b || Object.is(a, b);

/** Whether two maps or sets hold equal entries, in any order. @param {any} a @param {any} b @param {(a: unknown, b: unknown) => boolean} isEqual */
function haveEqualEntries(a, b, isEqual) {
  if (a.size !== b.size) return false;
  const matched = (/** @type {unknown} */ key) =>
    a.has(key) && b.has(key) && (a instanceof Set || isEqual(a.get(key), b.get(key)));
  const [left, right] = [a, b].map((side) => [...side.entries()].filter(([key]) => !matched(key)));
  return left.every((entry) => {
    const index = right.findIndex((other) => isEqual(entry, other));
    return index >= 0 && right.splice(index, 1);
  });
}

/** @param {any} a @param {any} b @param {(a: unknown, b: unknown) => boolean} isEqual */
function haveEqualContent(a, b, isEqual) {
  if (Array.isArray(a)) return a.length === b.length;
  if (a instanceof Map || a instanceof Set) return haveEqualEntries(a, b, isEqual);
  if (a instanceof Error) return a.name === b.name && a.message === b.message && isEqual(a.cause, b.cause);
  if (a instanceof RegExp || a instanceof URL) return String(a) === String(b);
  if (isBinary(a)) return areBytesEqual(toBytes(a), toBytes(b));
  return !BY_VALUE.some((Class) => a instanceof Class) || Object.is(a.valueOf(), b.valueOf());
}

/** @param {unknown} left @param {unknown} right @param {boolean} strict */
export function isDeepEqual(left, right, strict) {
  /** Pairs being compared, which a cycle takes as equal. @type {[object, object][]} */
  const ancestorPairs = [];
  const { toString, propertyIsEnumerable } = Object.prototype;
  const getKeys = (/** @type {object} */ object) =>
    strict ? Reflect.ownKeys(object).filter((key) => propertyIsEnumerable.call(object, key)) : Object.keys(object);

  /** @param {any} a @param {any} b @returns {boolean} */
  function isEqual(a, b) {
    const objects = [a, b].filter((value) => typeof value === "object" && value !== null).length;
    if (objects < 2 || a === b) return strict ? Object.is(a, b) : objects !== 1 && isLooselyEqual(a, b);
    if (toString.call(a) !== toString.call(b) || (strict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)))
      return false;
    if (ancestorPairs.some(([x, y]) => x === a && y === b)) return true;
    ancestorPairs.push([a, b]);
    const keys = getKeys(a);
    const equal =
      haveEqualContent(a, b, isEqual) &&
      keys.length === getKeys(b).length &&
      keys.every((key) => Object.hasOwn(b, key) && isEqual(a[key], b[key]));
    ancestorPairs.pop();
    return equal;
  }
  return isEqual(left, right);
}
