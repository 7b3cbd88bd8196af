// Gives `Date` the recorded clock and the UTC local time that it has in QuickJS. `platform/local-date.js` builds on it.
import { defineMembers } from "../members.js";
import { isLocalTimeText } from "../platform/date-text.js";
import { browser } from "./browser.js";

/** @typedef {[time: number, count: number]} Reading See `crates/runner/src/clock.rs`. */

const BrowserDate = Date;
/** @type {any} */
const prototype = Date.prototype;
const { toUTCString } = prototype;

/** `replayed` holds the next reading last. @type {{offset: number, replayed: Reading[], recorded: Reading[]}} */
export const clock = { offset: 0, replayed: [], recorded: [] };

function now() {
  const replayed = clock.replayed.at(-1);
  if (replayed) {
    if (--replayed[1] === 0) clock.replayed.pop();
    return replayed[0];
  }
  const [time, last] = [Math.trunc(browser.now() + clock.offset), clock.recorded.at(-1)];
  if (last?.[0] === time) last[1]++;
  else clock.recorded.push([time, 1]);
  return time;
}

/** @param {unknown} value */
function parse(value) {
  const text = `${value}`;
  const time = BrowserDate.parse(text);
  if (Number.isNaN(time) || !isLocalTimeText(text)) return time;
  return BrowserDate.parse(/\dT\d/i.test(text) ? `${text}Z` : `${text} UTC`);
}

const UtcDate = function Date(/** @type {any[]} */ ...args) {
  let [value] = args;
  if (args.length === 0) value = now();
  else if (args.length > 1) value = Reflect.apply(BrowserDate.UTC, null, args);
  else if (typeof value === "string") value = parse(value);
  // A script's subclass needs its own prototype.
  return new.target.prototype === prototype
    ? new BrowserDate(value)
    : Reflect.construct(BrowserDate, [value], new.target);
};

/** @param {Date} date @param {(parts: string[]) => string} format Takes the weekday, day, month, year and time. */
const formatUtc = (date, format) =>
  Number.isNaN(+date) ? "Invalid Date" : format(toUTCString.call(date).split(/,? /));

for (const name of Object.getOwnPropertyNames(prototype)) {
  if (/^[gs]etUTC/.test(name)) defineMembers(prototype, { [name.replace("UTC", "")]: prototype[name] });
}
defineMembers(prototype, {
  /** @this {Date} */
  getTimezoneOffset() {
    return Number.isNaN(this.getTime()) ? NaN : 0;
  },
  /** @this {Date} */
  getYear() {
    return this.getUTCFullYear() - 1900;
  },
  /** @this {Date} */
  toDateString() {
    return formatUtc(this, ([weekday, day, month, year]) => `${weekday} ${month} ${day} ${year}`);
  },
  /** @this {Date} */
  toTimeString() {
    return formatUtc(this, (parts) => `${parts[4]} GMT+0000`);
  },
});
UtcDate.prototype = prototype;
defineMembers(UtcDate, { now, parse, UTC: BrowserDate.UTC });
defineMembers(globalThis, { Date: UtcDate });
