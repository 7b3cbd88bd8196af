// node:util.
import { format, formatWithOptions } from "../format.js";
import { inspect } from "../inspect.js";
import { TextDecoder, TextEncoder } from "../web/encoding.js";
import { isDeepEqual } from "./equal.js";

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");
// oxlint-disable-next-line no-control-regex -- terminal sequences start with a control character
const TERMINAL_SEQUENCE = /\u001b\[[0-?]*[ -/]*[@-~]|\u001b\][^\u0007\u001b]*(\u0007|\u001b\\)/g;

/** @param {any} original */
function promisify(original) {
  if (typeof original !== "function") throw new TypeError('The "original" argument must be of type function');
  /** @this {unknown} @param {unknown[]} values */
  function promisified(...values) {
    return new Promise((resolve, reject) => {
      original.call(this, ...values, (/** @type {unknown} */ error, /** @type {unknown} */ value) =>
        error ? reject(error) : resolve(value),
      );
    });
  }
  return original[PROMISIFIED] ?? promisified;
}

/** @param {Function} original */
const callbackify = (original) =>
  /** @this {unknown} @param {any[]} values */
  function (...values) {
    const callback = values.pop();
    original.apply(this, values).then((/** @type {unknown} */ value) => callback(null, value), callback);
  };

const CLASSES = {
  Date,
  RegExp,
  Map,
  Set,
  WeakMap,
  WeakSet,
  Promise,
  ArrayBuffer,
  DataView,
  Uint8Array,
  NativeError: Error,
  TypedArray: Object.getPrototypeOf(Uint8Array),
};

const types = {
  ...Object.fromEntries(
    Object.entries(CLASSES).map(([name, Class]) => [
      `is${name}`,
      (/** @type {unknown} */ value) => value instanceof Class,
    ]),
  ),
  isArrayBufferView: ArrayBuffer.isView,
  isAsyncFunction: (/** @type {any} */ value) => typeof value === "function" && /Async/.test(value[Symbol.toStringTag]),
  isGeneratorFunction: (/** @type {any} */ value) =>
    typeof value === "function" && /Generator/.test(value[Symbol.toStringTag]),
};

export default {
  TextDecoder,
  TextEncoder,
  callbackify,
  format,
  formatWithOptions,
  inspect,
  types,
  promisify: Object.assign(promisify, { custom: PROMISIFIED }),
  isArray: Array.isArray,
  isDeepStrictEqual: (/** @type {unknown} */ a, /** @type {unknown} */ b) => isDeepEqual(a, b, true),
  stripVTControlCharacters: (/** @type {string} */ text) => text.replace(TERMINAL_SEQUENCE, ""),
  /** @param {any} Child @param {Function} Parent */
  inherits(Child, Parent) {
    Object.setPrototypeOf(Object.assign(Child, { super_: Parent }).prototype, Parent.prototype);
  },
  // These act as Node's do with no terminal, NODE_DEBUG unset and deprecation warnings off.
  styleText: (/** @type {unknown} */ _style, /** @type {string} */ text) => text,
  debuglog: () => () => {},
  deprecate: (/** @type {Function} */ original) => original,
};
