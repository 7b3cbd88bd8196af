// The Intl namespace, and the locale methods of the built-in prototypes.
import { defineMembers } from "../../members.js";
import { DateTimeFormat } from "./date.js";
import { getCanonicalLocales, getLocaleRow, supportedLocalesOf, createUnsupportedError } from "./locale.js";
import { NumberFormat } from "./number.js";
import { Collator, ListFormat, PluralRules, RelativeTimeFormat } from "./words.js";

const MAX_CACHED_FORMATTERS = 32;

/** @param {any} Class @param {boolean} callable Whether it works without `new`, as the oldest three do. */
function exposeClass(Class, callable) {
  Class.supportedLocalesOf = supportedLocalesOf;
  Object.defineProperty(Class.prototype, Symbol.toStringTag, { value: `Intl.${Class.name}`, configurable: true });
  return callable ? new Proxy(Class, { apply: (_, __, [locales, options]) => new Class(locales, options) }) : Class;
}

/**
 * Caches formatters, because locale methods are called in loops and sorts with the same arguments.
 * @template T @param {(locales: unknown, options: any) => T} createFormatter @returns {(locales: unknown, options: any) => T}
 */
function cacheFormatters(createFormatter) {
  /** @type {Map<unknown, T>} */
  const formatters = new Map();
  return (locales, options) => {
    const plain = options === undefined && typeof locales !== "object";
    const key = plain ? locales : JSON.stringify([locales, options]);
    let formatter = formatters.get(key);
    if (!formatter) {
      if (formatters.size === MAX_CACHED_FORMATTERS) formatters.clear();
      formatters.set(key, (formatter = createFormatter(locales, options)));
    }
    return formatter;
  };
}

const getNumberFormat = cacheFormatters((locales, options) => new NumberFormat(locales, options).format);
const getCollator = cacheFormatters((locales, options) => new Collator(locales, options).compare);

/** @param {"date" | "time" | "all"} purpose */
function createDateMethod(purpose) {
  const getDateFormat = cacheFormatters((locales, options) => new DateTimeFormat(locales, options, purpose).format);
  /** @this {Date} @param {unknown} locales @param {unknown} options */
  return function (locales, options) {
    const time = Date.prototype.getTime.call(this);
    return Number.isNaN(time) ? "Invalid Date" : getDateFormat(locales, options)(time);
  };
}

/** @param {() => string} convert */
function createCaseMethod(convert) {
  /** @this {string} @param {unknown} locales */
  return function (locales) {
    const [tag = ""] = locales === undefined ? [] : getCanonicalLocales(locales);
    if (/^(tr|az|lt|el)\b/.test(tag)) throw createUnsupportedError(`Changing case in ${tag}`, "Leave the locale out.");
    return convert.call(this);
  };
}

/** @this {number | bigint} @param {unknown} locales @param {unknown} options */
function numberToLocaleString(locales, options) {
  return getNumberFormat(locales, options)(this.valueOf());
}

/** @this {ArrayLike<any>} @param {unknown} locales @param {unknown} options */
function listToLocaleString(locales, options) {
  return Array.from(this, (item) => item?.toLocaleString(locales, options) ?? "").join(",");
}

/** @this {string} @param {unknown} other @param {unknown} locales @param {unknown} options */
function localeCompare(other, locales, options) {
  return getCollator(locales, options)(this, other);
}

defineMembers(Number.prototype, { toLocaleString: numberToLocaleString });
defineMembers(BigInt.prototype, { toLocaleString: numberToLocaleString });
defineMembers(Array.prototype, { toLocaleString: listToLocaleString });
defineMembers(Object.getPrototypeOf(Uint8Array.prototype), { toLocaleString: listToLocaleString });
defineMembers(Date.prototype, {
  toLocaleString: createDateMethod("all"),
  toLocaleDateString: createDateMethod("date"),
  toLocaleTimeString: createDateMethod("time"),
});
defineMembers(String.prototype, {
  localeCompare,
  toLocaleLowerCase: createCaseMethod(String.prototype.toLowerCase),
  toLocaleUpperCase: createCaseMethod(String.prototype.toUpperCase),
});

export const Intl = Object.defineProperty({}, Symbol.toStringTag, { value: "Intl" });
defineMembers(Intl, {
  Collator: exposeClass(Collator, true),
  DateTimeFormat: exposeClass(DateTimeFormat, true),
  NumberFormat: exposeClass(NumberFormat, true),
  ListFormat: exposeClass(ListFormat, false),
  PluralRules: exposeClass(PluralRules, false),
  RelativeTimeFormat: exposeClass(RelativeTimeFormat, false),
  getCanonicalLocales,
  /** @param {string} key */
  supportedValuesOf(key) {
    if (key !== "timeZone")
      throw createUnsupportedError(`Intl.supportedValuesOf("${key}")`, 'Only "timeZone" is listed.');
    return Object.keys(getLocaleRow("zones").byZone).filter((zone) => zone !== "UTC");
  },
});
