// Intl.DateTimeFormat. A locale has a template for each set of options. In it, a field is `%`, a letter,
// and a number: the minimum digit count, or which list of names to use.
import {
  getEnumOption,
  getIntegerOption,
  joinParts,
  rejectUnsupportedOptions,
  resolveLocale,
  getLocaleRow,
  createUnsupportedError,
  withoutUndefined,
} from "./locale.js";
import { getCanonicalZoneId, resolveZone, getZoneName } from "./zone.js";

/** @import { Part } from "./locale.js" */
/** @typedef {Record<string, (string | undefined)[]>} Choices */

const DIGITS = [undefined, "numeric", "2-digit"];
const WIDTHS = ["long", "short", "narrow"];
const STYLES = [undefined, "full", "long", "medium", "short"];
const ZONE_STYLES = [undefined, "short", "long", "shortOffset", "longOffset"];

// The locale table lists every combination of these, in this order.
const DATE = { weekday: [undefined, ...WIDTHS], year: DIGITS, month: [...DIGITS, ...WIDTHS], day: DIGITS };
const CLOCK = { hour: DIGITS, minute: DIGITS, second: DIGITS };
const TIME = { cycle: ["h12", "h23"], timeZoneName: ZONE_STYLES, ...CLOCK };
const STYLED = { cycle: TIME.cycle, dateStyle: STYLES, timeStyle: STYLES };

/** @type {Record<string, string>} */
const FIELDS = {
  G: "era",
  y: "year",
  M: "month",
  d: "day",
  E: "weekday",
  h: "hour",
  m: "minute",
  s: "second",
  a: "dayPeriod",
  f: "fractionalSecond",
  z: "timeZoneName",
};

/** @param {Choices} choices @param {any} options */
const getCombinationIndex = (choices, options) =>
  Object.entries(choices).reduce((index, [name, values]) => index * values.length + values.indexOf(options[name]), 0);

/** @param {Choices} choices @param {any} options */
const readOptions = (choices, options) =>
  withoutUndefined(
    Object.fromEntries(Object.entries(choices).map(([name, values]) => [name, getEnumOption(options, name, values)])),
  );

/**
 * Reads the fields to show, and adds the defaults of the calling method.
 * @param {any} options @param {"any" | "date" | "time" | "all"} purpose @returns {any}
 */
function resolveFields(options, purpose) {
  const styles = readOptions({ dateStyle: STYLES, timeStyle: STYLES }, options);
  const date = readOptions(DATE, options);
  const time = withoutUndefined({
    ...readOptions(CLOCK, options),
    fractionalSecondDigits: getIntegerOption(options, "fractionalSecondDigits", 1, 3),
  });
  const fields = { ...date, ...time, ...readOptions({ era: DATE.weekday, timeZoneName: ZONE_STYLES }, options) };
  const [style] = Object.keys(styles);
  if (style) {
    const [field] = Object.keys(fields);
    if (field) throw new TypeError(`Can't set option ${field} when ${style} is used`);
    if (purpose === "date" && styles.timeStyle) throw new TypeError("Invalid option : timeStyle. Use toLocaleString.");
    if (purpose === "time" && styles.dateStyle) throw new TypeError("Invalid option : dateStyle. Use toLocaleString.");
    return styles;
  }
  if (time.fractionalSecondDigits && !(time.minute && time.second)) {
    throw createUnsupportedError("fractionalSecondDigits without minute and second", "Set them too.");
  }
  if (Object.keys({ ...(purpose !== "time" && date), ...(purpose !== "date" && time) }).length > 0) return fields;
  return {
    ...fields,
    ...(purpose !== "time" && { year: "numeric", month: "numeric", day: "numeric" }),
    ...((purpose === "time" || purpose === "all") && { hour: "numeric", minute: "numeric", second: "numeric" }),
  };
}

/** @param {string} locale @param {any} fields @param {string} hourCycle @returns {string} */
function selectTemplate(locale, fields, hourCycle) {
  const data = getLocaleRow(`${locale}/dates`);
  const key = { ...fields, cycle: hourCycle < "h23" ? "h12" : "h23" };
  if (fields.dateStyle || fields.timeStyle) return data.templates[data.styles[getCombinationIndex(STYLED, key)]];
  const [date, time] = [getCombinationIndex(DATE, key), getCombinationIndex(TIME, key)];
  const hasClock = getCombinationIndex(CLOCK, key) > 0;
  const pick = (/** @type {number[]} */ table, /** @type {number} */ index) => data.templates[table[index]];
  if (fields.era && !(data.dateWithEra && fields.year && fields.era === "short")) {
    throw createUnsupportedError(
      `This use of era in ${locale}`,
      'Use era: "short" with a year in en-US, or leave it out.',
    );
  }
  let template = pick(fields.era ? data.dateWithEra : data.date, date);
  if (date === 0) {
    template = pick(data.time, time);
  } else if (hasClock && !fields.year && !fields.month && !fields.day) {
    template = pick(data.weekdayTime[WIDTHS.indexOf(fields.weekday)], time);
  } else if (hasClock || fields.timeZoneName) {
    template = pick(data.joint, date)
      .replace("%D", template)
      .replace("%T", hasClock ? pick(data.time, time) : "%z0");
  }
  if (!fields.fractionalSecondDigits) return template;
  return template.replace(/%s\d/, `$&${getLocaleRow(`${locale}/numbers`).decimal}%f${fields.fractionalSecondDigits}`);
}

/** @param {any} options @param {import("./locale.js").Locale} locale @returns {string} */
function resolveHourCycle(options, { tag, data }) {
  let cycle = getEnumOption(options, "hourCycle", [
    /-hc-(h\d\d)/.exec(tag)?.[1] ?? getLocaleRow(`${data}/dates`).hourCycle,
    "h11",
    "h12",
    "h23",
    "h24",
  ]);
  if (options.hour12 !== undefined) cycle = !options.hour12 ? "h23" : tag === "ja-JP" ? "h11" : "h12";
  if (options.hour || options.timeStyle) return cycle;
  // For an hour that is shown by default, V8 keeps the locale's own way of counting.
  return cycle >= "h23" ? "h23" : data === "ja-JP" ? "h11" : "h12";
}

/** @param {number} hour @param {string} cycle */
function convertHour(hour, cycle) {
  if (cycle === "h12") return hour % 12 || 12;
  if (cycle === "h24") return hour || 24;
  return cycle === "h11" ? hour % 12 : hour;
}

export class DateTimeFormat {
  #locale;
  #zone;
  #fields;
  #hourCycle;
  /** @type {{ type: string, value: string, size: number }[]} */
  #tokens;

  /** @param {unknown} [locales] @param {any} [options] @param {"any" | "date" | "time" | "all"} [purpose] */
  constructor(locales, options = {}, purpose = "any") {
    this.#locale = resolveLocale(locales);
    // Temporal asks for the ISO calendar, whose dates are Gregorian.
    const calendar = options.calendar === "iso8601" ? "iso8601" : "gregory";
    rejectUnsupportedOptions(options, { calendar, numberingSystem: "latn", dayPeriod: undefined });
    const { data } = this.#locale;
    this.#zone = resolveZone(options.timeZone);
    this.#fields = resolveFields(options, purpose);
    this.#hourCycle = resolveHourCycle(options, this.#locale);
    this.#tokens = Array.from(
      selectTemplate(data, this.#fields, this.#hourCycle).matchAll(/%(\w)(\d+)|[^%]+/g),
      ([value, letter, size]) => ({
        type: FIELDS[letter] ?? "literal",
        value,
        size: Number(size),
      }),
    );
  }

  /** @param {string} type @param {number} size @param {Date} localTime The zone's clock, read as UTC. @param {number} time @returns {string} */
  #formatField(type, size, localTime, time) {
    const { names } = getLocaleRow(`${this.#locale.data}/dates`);
    const padDigits = (/** @type {number} */ number) => String(number).padStart(size, "0");
    switch (type) {
      case "era":
        return names[size][Number(localTime.getUTCFullYear() > 0)];
      case "year": {
        const year = localTime.getUTCFullYear() > 0 ? localTime.getUTCFullYear() : 1 - localTime.getUTCFullYear();
        return padDigits(size === 2 ? year % 100 : year);
      }
      case "month":
        return names[size][localTime.getUTCMonth()];
      case "day":
        return padDigits(localTime.getUTCDate());
      case "weekday":
        return names[size][localTime.getUTCDay()];
      case "dayPeriod":
        return names[size][Math.floor(localTime.getUTCHours() / 12)];
      case "hour":
        return padDigits(convertHour(localTime.getUTCHours(), this.#hourCycle));
      case "minute":
        return padDigits(localTime.getUTCMinutes());
      case "second":
        return padDigits(localTime.getUTCSeconds());
      case "fractionalSecond":
        return String(localTime.getUTCMilliseconds()).padStart(3, "0").slice(0, size);
      default: {
        const style = this.#fields.timeZoneName ?? (this.#fields.timeStyle === "full" ? "long" : "short");
        return getZoneName(this.#zone, this.#locale.data, style, time);
      }
    }
  }

  /** @param {unknown} [date] @returns {Part[]} */
  formatToParts(date = Date.now()) {
    const time = new Date(Number(date)).getTime();
    if (Number.isNaN(time)) throw new RangeError("Invalid time value");
    const localTime = new Date(time + this.#zone.offsetAt(time) * 1000);
    return this.#tokens.map(({ type, value, size }) => ({
      type,
      value: type === "literal" ? value : this.#formatField(type, size, localTime, time),
    }));
  }

  get format() {
    // V8 swaps CLDR's narrow space for a plain one here, but not in the parts.
    return (/** @type {unknown} */ date) => joinParts(this.formatToParts(date)).replaceAll("\u202f", " ");
  }

  formatRange() {
    throw createUnsupportedError("formatRange", "Format each end and join them.");
  }

  resolvedOptions() {
    const clock = this.#fields.hour || this.#fields.timeStyle;
    // A locale can pad a number that was not asked to be padded, or the reverse.
    const numbers = this.formatToParts(Date.UTC(2009, 1, 3, 4, 5, 6) - this.#zone.offsetAt(Date.UTC(2009, 1, 3)) * 1000)
      .filter(({ type, value }) => DIGITS.slice(1).includes(this.#fields[type]) && /^\d/.test(value))
      .map(({ type, value }) => [type, value.startsWith("0") ? "2-digit" : "numeric"]);
    return {
      locale: this.#locale.tag,
      calendar: "gregory",
      numberingSystem: "latn",
      timeZone: getCanonicalZoneId(this.#zone),
      ...(clock && { hourCycle: this.#hourCycle, hour12: this.#hourCycle < "h23" }),
      ...this.#fields,
      ...Object.fromEntries(numbers),
    };
  }
}
