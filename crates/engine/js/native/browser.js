// Takes the browser's APIs out of the worker's globals, so that a script finds what it finds in QuickJS. This is not
// what confines a script: the frame's Content-Security-Policy and its opaque origin do that.
import { defineMembers } from "../members.js";

const KEPT_GLOBALS = `AggregateError Array ArrayBuffer AsyncDisposableStack BigInt BigInt64Array BigUint64Array Boolean
  DOMException DataView Date DisposableStack Error EvalError FinalizationRegistry Float16Array Float32Array Float64Array
  Function Infinity Int16Array Int32Array Int8Array InternalError Iterator JSON Map Math NaN Number Object Promise Proxy
  RangeError ReferenceError Reflect RegExp Set String SuppressedError Symbol SyntaxError TypeError URIError Uint16Array
  Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakRef WeakSet decodeURI decodeURIComponent encodeURI
  encodeURIComponent escape eval globalThis isFinite isNaN parseFloat parseInt undefined unescape`.split(/\s+/);

/** @type {any} */
const scope = globalThis;
const bindToScope = (/** @type {string} */ name) => scope[name].bind(scope);

/** What the natives use. @type {Record<string, any>} */
export const browser = {
  ...Object.fromEntries(
    ["Blob", "Intl", "MessageChannel", "TextDecoder", "TextEncoder", "URL"].map((name) => [name, scope[name]]),
  ),
  addEventListener: bindToScope("addEventListener"),
  now: Date.now,
};

const functions = Object.fromEntries(["atob", "btoa", "queueMicrotask"].map((name) => [name, bindToScope(name)]));
for (let object = scope; object !== Object.prototype; object = Object.getPrototypeOf(object)) {
  for (const key of Reflect.ownKeys(object))
    if (!KEPT_GLOBALS.includes(String(key))) Reflect.deleteProperty(object, key);
}
// A browser has the real class only on an isolated page. With one thread, nothing else can share the memory.
defineMembers(scope, { ...functions, SharedArrayBuffer: class SharedArrayBuffer extends ArrayBuffer {} });
