// `util.inspect`: any value as Node would show it.
import natives from "onemcp:platform";
import { getClassName, pluralize, getOutline } from "./inspect-kinds.js";
import { arrangeInColumns, quote } from "./inspect-layout.js";

export const CUSTOM = Symbol.for("nodejs.util.inspect.custom");

const DEFAULTS = { depth: 2, breakLength: 80, compact: 3, maxArrayLength: 100, maxStringLength: 10000, sorted: false };
const { propertyIsEnumerable } = Object.prototype;

/** The state of one `inspect` call. */
class Inspector {
  indent = 0;
  /** The depth of the object opened last, which tells how deeply nested an object's entries were. */
  lastDepth = 0;
  /** @type {object[]} */
  ancestors = [];
  /** @type {Map<object, number>} */
  cycles = new Map();

  /** @param {any} options */
  constructor(options) {
    this.options = { ...DEFAULTS };
    for (const name in options) {
      if (options[name] !== undefined) Reflect.set(this.options, name, options[name] ?? Infinity);
    }
  }

  /** @param {string} fullText */
  formatString(fullText) {
    const { maxStringLength, breakLength } = this.options;
    const text = fullText.slice(0, maxStringLength);
    const rest =
      text.length < fullText.length ? `... ${pluralize(fullText.length - text.length, "more character")}` : "";
    if (text.length <= 16 || text.length <= breakLength - this.indent - 4) return quote(text) + rest;
    return (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map(quote).join(` +\n${" ".repeat(this.indent + 2)}`) + rest;
  }

  /** @param {any} value @param {number} depth @returns {string} */
  formatValue(value, depth) {
    if (typeof value === "string") return this.formatString(value);
    if (typeof value === "bigint") return `${value}n`;
    if (Object(value) !== value) return Object.is(value, -0) ? "-0" : String(value);
    const object = natives.proxyTarget(value) ?? value;
    if (typeof object[CUSTOM] === "function" && object.constructor?.prototype !== object) {
      const remainingDepth = this.options.depth - depth;
      const formatted = object[CUSTOM].call(
        value,
        remainingDepth,
        { ...this.options, depth: remainingDepth, stylize: String },
        inspect,
      );
      if (typeof formatted === "string") return formatted.replaceAll("\n", `\n${" ".repeat(this.indent)}`);
      if (formatted !== value) return this.formatValue(formatted, depth);
    }
    if (!this.ancestors.includes(object)) {
      return object === value ? this.formatObject(object, depth) : `Proxy(${this.formatValue(object, depth)})`;
    }
    if (!this.cycles.has(object)) this.cycles.set(object, this.cycles.size + 1);
    return `[Circular *${this.cycles.get(object)}]`;
  }

  /** @param {unknown} value @param {number} depth */
  formatChild(value, depth) {
    this.indent += 2;
    const text = this.formatValue(value, depth + 1);
    this.indent -= 2;
    return text;
  }

  /** @param {object} object @param {PropertyKey} key @param {number} depth */
  formatProperty(object, key, depth) {
    const { get, set, value, enumerable } = Object.getOwnPropertyDescriptor(object, key) ?? {};
    const text =
      get || set ? `[${get && set ? "Getter/Setter" : get ? "Getter" : "Setter"}]` : this.formatChild(value, depth);
    if (typeof key !== "string") return `${String(key)}: ${text}`;
    if (key === "__proto__") return `['__proto__']: ${text}`;
    return `${!enumerable ? `[${key}]` : /^[a-zA-Z_]\w*$/.test(key) ? key : quote(key)}: ${text}`;
  }

  /** @param {any} object @param {number} depth */
  formatObject(object, depth) {
    const name = getClassName(object);
    const outline = getOutline(object, name, (primitive) => this.formatValue(primitive, depth));
    const { prefix = "", list, excludedKeys, includedKeys = [] } = outline;
    let label = outline.label?.replaceAll("\n", `\n${" ".repeat(this.indent)}`) ?? "";
    const keys = getEnumerableKeys(object, list).filter((key) => !excludedKeys?.includes(key));
    for (const key of includedKeys) if (Object.hasOwn(object, key) && !keys.includes(key)) keys.push(key);
    const [open, close] = list ? [`${prefix}[`, "]"] : [`${prefix}{`, "}"];
    if (keys.length === 0 && (!outline.entries || (list ? object.length : object.size) === 0))
      return label || open + close;
    if (depth > this.options.depth) return name === null ? "[Object: null prototype]" : `[${name}]`;

    this.ancestors.push(object);
    this.lastDepth = depth;
    const items = outline.entries?.((value) => this.formatChild(value, depth), this.options.maxArrayLength) ?? [];
    const properties = keys.map((key) => this.formatProperty(object, key, depth));
    this.ancestors.pop();
    const entries = [...items, ...properties];
    if (this.options.sorted && !list) entries.sort();
    if (this.cycles.has(object)) label = `<ref *${this.cycles.get(object)}>${label && " "}${label}`;
    return this.layOutEntries(entries, label, open, close, depth, list ? object : undefined);
  }

  /** @param {string[]} entries @param {string} label @param {string} open @param {string} close @param {number} depth @param {any[]} [list] */
  layOutEntries(entries, label, open, close, depth, list) {
    const { breakLength, maxArrayLength } = this.options;
    const compact = /** @type {unknown} */ (this.options.compact) === true ? Infinity : Number(this.options.compact);
    const head = label ? `${label} ${open}` : open;
    let rows = entries;
    if (list && entries.length > 6 && compact >= 1 && compact < Infinity) {
      const alignRight = entries.every(
        (_, index) => typeof list[index] === "number" || typeof list[index] === "bigint",
      );
      const count = entries.length > maxArrayLength ? entries.length - 1 : entries.length;
      rows = arrangeInColumns(entries, count, { indent: this.indent, breakLength, compact, alignRight });
    }
    if (rows === entries && this.lastDepth - depth < compact) {
      const line = `${head} ${entries.join(", ")} ${close}`;
      const lineLength = entries.reduce(
        (sum, entry) => sum + entry.length + 2,
        this.indent + open.length + label.length + 10,
      );
      if (lineLength <= breakLength && !line.includes("\n")) return line;
    }
    const newline = `\n${" ".repeat(this.indent)}`;
    return `${head}${newline}  ${rows.join(`,${newline}  `)}${newline}${close}`;
  }
}

/** Enumerable keys, without a list's indices. @param {any} object @param {boolean | undefined} list @returns {PropertyKey[]} */
function getEnumerableKeys(object, list) {
  const symbols = Object.getOwnPropertySymbols(object).filter((key) => propertyIsEnumerable.call(object, key));
  // Listing the keys of a long list would make a string of every index.
  if (list && object.length > 10000) return symbols;
  const keys = Object.keys(object);
  return [...(list ? keys.slice(keys.findLastIndex((key) => /^\d+$/.test(key)) + 1) : keys), ...symbols];
}

/**
 * @param {unknown} value
 * @param {any} [options] Node's `depth`, `breakLength`, `compact`, `maxArrayLength`, `maxStringLength` and `sorted`.
 * @param {number | null} [depth] As in Node's older form, `inspect(value, showHidden, depth)`.
 */
export function inspect(value, options, depth) {
  return new Inspector(typeof options === "object" ? options : { depth }).formatValue(value, 0);
}

inspect.custom = CUSTOM;
inspect.defaultOptions = DEFAULTS;

/**
 * Sets a class's `Symbol.toStringTag`, and makes `inspect` show its name and `fields`.
 * @template T @param {{ name: string, prototype: T }} Class @param {string[] | ((instance: T) => object)} [fields]
 */
export function defineClassTag({ name, prototype }, fields) {
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
  if (!fields) return;
  /** @this {any} @param {number} depth @param {object} options */
  const value = function (depth, options) {
    const formatted = Array.isArray(fields)
      ? Object.fromEntries(fields.map((field) => [field, this[field]]))
      : fields(this);
    return depth < 0 ? `[${name}]` : `${name} ${inspect(formatted, options)}`;
  };
  Object.defineProperty(prototype, CUSTOM, { value, writable: true, configurable: true });
}
