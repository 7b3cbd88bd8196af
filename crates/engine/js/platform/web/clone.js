// structuredClone.
import { toBytes } from "../bytes.js";
import { inspect } from "../inspect.js";
import { Blob } from "./blob.js";

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const BOXES = [Number, String, Boolean, BigInt];
const UNCLONEABLE = [Promise, WeakMap, WeakSet, WeakRef, Symbol];

/** @param {unknown} value */
const createCloneError = (value) =>
  new DOMException(`${typeof value === "function" ? value : inspect(value)} could not be cloned.`, "DataCloneError");

/** A copy of an object that holds no properties to copy, if it is one. @param {any} value @param {Map<object, unknown>} copies @returns {unknown} */
function cloneLeaf(value, copies) {
  if (value instanceof Date) return new Date(value);
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof ArrayBuffer) return toBytes(value).slice().buffer;
  if (value instanceof Blob) return value;
  if (ArrayBuffer.isView(value)) {
    const View = Reflect.get(globalThis, Reflect.get(value, Symbol.toStringTag));
    return new View(clone(value.buffer, copies), value.byteOffset, value.byteLength / (View.BYTES_PER_ELEMENT ?? 1));
  }
  if (UNCLONEABLE.some((Class) => value instanceof Class)) throw createCloneError(value);
  return BOXES.some((Box) => value instanceof Box) ? Object(value.valueOf()) : undefined;
}

/** @param {any} value @param {Map<object, unknown>} copies @returns {any} */
function clone(value, copies) {
  if (typeof value === "function" || typeof value === "symbol") throw createCloneError(value);
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  /** @type {<T>(copy: T) => T} */
  const registerCopy = (copy) => (copies.set(value, copy), copy);

  if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) {
    if (value instanceof Map) {
      const map = registerCopy(new Map());
      for (const [key, item] of value) map.set(clone(key, copies), clone(item, copies));
      return map;
    }
    if (value instanceof Set) {
      const set = registerCopy(new Set());
      for (const item of value) set.add(clone(item, copies));
      return set;
    }
    if (value instanceof Error) {
      const Class = ERRORS.find(({ name }) => name === value.name) ?? Error;
      const error = registerCopy(new Class(value.message, "cause" in value ? { cause: null } : undefined));
      if ("cause" in value) error.cause = clone(value.cause, copies);
      error.stack = value.stack;
      return error;
    }
    const leaf = cloneLeaf(value, copies);
    if (leaf) return registerCopy(leaf);
  }
  /** @type {any} */
  const copy = registerCopy(Array.isArray(value) ? [] : {});
  for (const key of Object.keys(value)) {
    const item = clone(value[key], copies);
    // Assigning `__proto__` would change the prototype.
    if (key === "__proto__")
      Object.defineProperty(copy, key, { value: item, writable: true, enumerable: true, configurable: true });
    else copy[key] = item;
  }
  if (Array.isArray(value)) copy.length = value.length;
  return copy;
}

/** @param {unknown} value @param {{ transfer?: ArrayBuffer[] }} [options] */
export function structuredClone(value, options) {
  const copy = clone(value, new Map());
  for (const buffer of options?.transfer ?? []) buffer.transfer(0);
  return copy;
}
