// Describes how `inspect` formats each kind of object, apart from its own properties.
import natives from "onemcp:platform";

/**
 * @typedef {object} Outline
 * @property {string} [label] The complete text, if the object has no other properties.
 * @property {string} [prefix] The text before the opening bracket.
 * @property {boolean} [list] Whether it is shown in square brackets, its indices not as properties.
 * @property {(show: (value: unknown) => string, limit: number) => string[]} [entries]
 * @property {PropertyKey[]} [includedKeys] Own properties to show though not enumerable.
 * @property {PropertyKey[]} [excludedKeys] Enumerable properties not to show.
 */

const TypedArray = Object.getPrototypeOf(Uint8Array);
const BOXES = [Number, String, Boolean, BigInt, Symbol];

/** @param {number} count @param {string} noun */
export const pluralize = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The name of the nearest constructor, or `null` for an object without a prototype. @param {object} object */
export function getClassName(object) {
  for (let prototype = object; prototype; prototype = Object.getPrototypeOf(prototype)) {
    const constructor = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
    if (
      typeof constructor === "function" &&
      constructor.name &&
      constructor.prototype === prototype &&
      prototype !== object
    ) {
      return String(constructor.name);
    }
  }
  return Object.getPrototypeOf(object) ? "Object" : null;
}

/** @param {ArrayLike<unknown>} list @returns {Outline["entries"]} */
const formatListEntries = (list) => (show, limit) => {
  const entries = [];
  let index = 0;
  /** @type {number[] | undefined} */
  let presentIndices;
  while (index < list.length && entries.length < limit) {
    if (index in list) {
      entries.push(show(list[index++]));
    } else {
      presentIndices ??= Object.keys(list).map(Number);
      const next = presentIndices.find((key) => key > index) ?? list.length;
      entries.push(`<${pluralize(next - index, "empty item")}>`);
      index = next;
    }
  }
  return index < list.length ? [...entries, `... ${pluralize(list.length - index, "more item")}`] : entries;
};

/** @param {any} collection A Map or a Set. @returns {Outline["entries"]} */
const formatCollectionEntries = (collection) => (show, limit) => {
  const entries = [];
  for (const item of collection) {
    if (entries.length >= limit) return [...entries, `... ${pluralize(collection.size - limit, "more item")}`];
    entries.push(collection instanceof Map ? `${show(item[0])} => ${show(item[1])}` : show(item));
  }
  return entries;
};

/** Formats bytes as hex, truncated after `limit`. @param {Uint8Array} bytes @param {number} limit */
export function formatHexDump(bytes, limit) {
  const shown = Array.from(bytes.subarray(0, limit), (byte) => byte.toString(16).padStart(2, "0")).join(" ");
  return bytes.length > limit ? `${shown} ... ${pluralize(bytes.length - limit, "more byte")}` : shown;
}

/** @param {Function} fn @param {string | null} name */
function formatFunctionLabel(fn, name) {
  if (!/^class\b[^(]*?(\{|\bextends\b)/.test(Function.prototype.toString.call(fn))) {
    return `[${name ?? "Function"}${fn.name ? `: ${fn.name}` : " (anonymous)"}]`;
  }
  const parent = Object.getPrototypeOf(fn)?.name;
  return `[class ${fn.name || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
}

/** Stack frames are left out: they point into the compiled script. @param {Error} error @param {string | null} name @returns {Outline} */
function getErrorOutline(error, name) {
  const title = error.name === "Error" && name?.endsWith("Error") ? name : error.name;
  return {
    label: error.message ? `${title}: ${error.message}` : String(title),
    includedKeys: ["cause", "errors"],
    excludedKeys: ["name", "message", "stack"],
  };
}

/** @param {Promise<unknown>} promise @returns {Outline["entries"]} */
const formatPromiseEntries = (promise) => (show) => {
  const { state, value } = natives.promiseState(promise);
  if (state === "pending" || state === "unknown") return [`<${state}>`];
  return [`${state === "rejected" ? "<rejected> " : ""}${show(value)}`];
};

/** QuickJS cannot peek into an iterator, so this drains it and has it replay the items. @param {any} iterator @param {string} tag @returns {Outline} */
function getIteratorOutline(iterator, tag) {
  const items = Array.from(iterator);
  const replay = items.values();
  Object.defineProperty(iterator, "next", { value: () => replay.next(), writable: true, configurable: true });
  const pairs = items.length > 0 && items.every((item) => Array.isArray(item) && item.length === 2);
  return { prefix: `[${pairs ? tag.replace("Iterator", "Entries") : tag}] `, entries: formatListEntries(items) };
}

/** @param {any} object @param {string | null} name @param {(value: unknown) => string} formatPrimitive @returns {Outline} */
export function getOutline(object, name, formatPrimitive) {
  const tag = object[Symbol.toStringTag];
  const formatPrefix = (size = "") =>
    `${name ?? "[Object: null prototype]"}${size} ${typeof tag === "string" && tag && tag !== name ? `[${tag}] ` : ""}`;
  if (Array.isArray(object)) {
    return {
      prefix: name === "Array" ? "" : formatPrefix(`(${object.length})`),
      list: true,
      entries: formatListEntries(object),
    };
  }
  if (name === "Object" || name === "Iterator") {
    if (tag === "Map Iterator" || tag === "Set Iterator") return getIteratorOutline(object, tag);
    if (Object.prototype.toString.call(object) === "[object Arguments]")
      return { prefix: "[Arguments] ", list: true, entries: formatListEntries(object) };
    return { prefix: tag ? `Object [${String(tag)}] ` : "" };
  }
  if (typeof object === "function") return { label: formatFunctionLabel(object, name) };
  if (object instanceof Error) return getErrorOutline(object, name);
  if (object instanceof Date) return { label: Number.isNaN(object.getTime()) ? "Invalid Date" : object.toISOString() };
  if (object instanceof RegExp) return { label: String(object) };
  if (object instanceof Map || object instanceof Set)
    return { prefix: formatPrefix(`(${object.size})`), entries: formatCollectionEntries(object) };
  if (object instanceof Promise) return { prefix: formatPrefix(), entries: formatPromiseEntries(object) };
  if (object instanceof WeakMap || object instanceof WeakSet)
    return { prefix: formatPrefix(), entries: () => ["<items unknown>"] };
  if (object instanceof ArrayBuffer) {
    const entries = (/** @type {unknown} */ _, /** @type {number} */ limit) => [
      object.detached ? "(detached)" : `[Uint8Contents]: <${formatHexDump(new Uint8Array(object), limit)}>`,
      `[byteLength]: ${object.byteLength}`,
    ];
    return { prefix: formatPrefix(), entries };
  }
  if (object instanceof TypedArray)
    return { prefix: formatPrefix(`(${object.length})`), list: true, entries: formatListEntries(object) };
  const box = BOXES.find((Box) => object instanceof Box);
  if (box)
    return {
      label: `[${box.name}: ${formatPrimitive(object.valueOf())}]`,
      excludedKeys: box === String ? Object.keys(String(object)) : [],
    };
  return { prefix: formatPrefix() };
}
