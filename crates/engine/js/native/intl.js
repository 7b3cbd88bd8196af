// The locale and time zone natives, from the browser's own `Intl` and the locale table that QuickJS has.
import { browser } from "./browser.js";

const DAY_SECONDS = 86_400;
const MAX_SECONDS = 8.64e12;

/** The bytes of `locales.tsv`. @type {{bytes?: ArrayBuffer, rows?: Map<string, string>}} */
export const localeTable = {};
/** Each zone's formatter, and its offset at the start of each day. @type {Map<string, {format: any, byDay: Map<number, number>}>} */
const zones = new Map();

/** @param {string} key */
export function localeRow(key) {
  const readLines = () => new browser.TextDecoder().decode(localeTable.bytes).split("\n");
  const rows = (localeTable.rows ??= new Map(readLines().map((/** @type {string} */ line) => line.split("\t"))));
  const value = rows.get(key);
  return value && (rows.get(value) ?? value);
}

/** @type {(locale: string, resolved: object) => (left: string, right: string) => number} */
export const collator = (locale, resolved) =>
  new browser.Intl.Collator(locale, { ...resolved, collation: undefined }).compare;

/** @param {string} locale @param {boolean} isOrdinal @param {string} decimal */
export function pluralCategory(locale, isOrdinal, decimal) {
  const digitCount = Math.min(decimal.split(".")[1]?.length ?? 0, 20);
  const options = {
    type: isOrdinal ? "ordinal" : "cardinal",
    minimumFractionDigits: digitCount,
    maximumFractionDigits: digitCount,
  };
  return new browser.Intl.PluralRules(locale, options).select(Number(decimal));
}

/** @param {string} timeZone */
const createOffsetFormat = (timeZone) =>
  new browser.Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });

/** Some browsers replace an alias with the name that it stands for, and QuickJS keeps it. @param {string} name */
export function zoneName(name) {
  const isSameName = (/** @type {string} */ other) => other.toLowerCase() === name.toLowerCase();
  try {
    const { timeZone } = createOffsetFormat(name).resolvedOptions();
    return isSameName(timeZone)
      ? timeZone
      : (Object.keys(JSON.parse(localeRow("zones") ?? "").aliases).find(isSameName) ?? name);
  } catch {
    return undefined;
  }
}

/** @param {any} format @param {number} seconds */
function readOffset(format, seconds) {
  const text = format.format(Math.min(Math.max(seconds, -MAX_SECONDS), MAX_SECONDS) * 1000);
  const [, sign, ...fields] = /GMT(?:([+\u2212-])(\d+):(\d+)(?::(\d+))?)?/.exec(text) ?? [];
  return (sign && sign !== "+" ? -1 : 1) * fields.reduce((total, field) => total * 60 + Number(field ?? 0), 0);
}

/** Formatting takes microseconds, so it is repeated only within a day on which the offset changes. @param {string} name @param {number} seconds */
export function zoneOffset(name, seconds) {
  const { format, byDay } = zones.get(name) ?? { format: createOffsetFormat(name), byDay: new Map() };
  zones.set(name, { format, byDay });
  const [start, end] = [0, 1].map((step) => {
    const day = Math.floor(seconds / DAY_SECONDS) + step;
    return byDay.get(day) ?? byDay.set(day, readOffset(format, day * DAY_SECONDS)).get(day);
  });
  return start === end ? start : readOffset(format, seconds);
}
