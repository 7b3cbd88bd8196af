// The local time of `Date`. QuickJS computes in UTC, so its local methods are replaced when a run has another zone.
import { defineMembers } from "../members.js";
import { isLocalTimeText } from "./date-text.js";
import { getZoneName, resolveZone, setDefaultZone } from "./intl/zone.js";

const DAY_MS = 86_400_000;
const MAX_TIME = 8.64e15;
const FIELDS = ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"];

const UtcDate = Date;
/** @type {any} */
const prototype = Date.prototype;
const { getTime, setTime, toDateString, toTimeString } = prototype;
let zone = resolveZone("UTC");

/** @param {number} time */
const getOffsetMs = (time) => (Number.isNaN(time) ? 0 : zone.offsetAt(time) * 1000);

/** Returns a date whose UTC fields are the local fields of `date`. @param {Date} date @returns {any} */
function toLocalFields(date) {
  const time = getTime.call(date);
  return new UtcDate(time + getOffsetMs(time));
}

/**
 * Converts local fields, read as UTC, to a time. A repeated or skipped local time takes the earlier offset.
 * @param {number} local
 */
function fromLocalFields(local) {
  const [before, after] = [getOffsetMs(local - DAY_MS), getOffsetMs(local + DAY_MS)];
  const isAfter = before !== after && getOffsetMs(local - before) !== before && getOffsetMs(local - after) === after;
  const time = local - (isAfter ? after : before);
  return Math.abs(time) <= MAX_TIME ? time : NaN;
}

/** @param {unknown} value */
function parse(value) {
  const text = `${value}`;
  const time = UtcDate.parse(text);
  const isLocal = zone.id !== "UTC" && isLocalTimeText(text);
  return isLocal ? fromLocalFields(time) : time;
}

/** Defined in the snapshot, because a package may keep a reference to it before the run's zone is known. */
const LocalDate = function Date(/** @type {any[]} */ ...args) {
  if (!new.target) return new UtcDate().toString();
  if (zone.id !== "UTC") {
    if (args.length > 1) args = [fromLocalFields(Reflect.apply(UtcDate.UTC, null, args))];
    else if (typeof args[0] === "string") args = [parse(args[0])];
  }
  // A script's subclass needs its own prototype.
  if (new.target !== LocalDate || args.length !== 1) return Reflect.construct(UtcDate, args, new.target);
  return new UtcDate(args[0]);
};

/** As in V8, the text ends with the zone's name. @param {Date} date */
function formatTime(date) {
  const time = getTime.call(date);
  if (Number.isNaN(time)) return "Invalid Date";
  const minutes = Math.trunc(Math.abs(getOffsetMs(time)) / 60_000);
  const offset = String(Math.floor(minutes / 60) * 100 + (minutes % 60)).padStart(4, "0");
  const name = zone.id === "UTC" ? "Coordinated Universal Time" : getZoneName(zone, "en-US", "long", time);
  return `${toTimeString.call(toLocalFields(date)).slice(0, 8)} GMT${getOffsetMs(time) < 0 ? "-" : "+"}${offset} (${name})`;
}

Object.defineProperties(LocalDate, { prototype: { value: prototype, writable: false }, length: { value: 7 } });
defineMembers(LocalDate, { now: UtcDate.now, UTC: UtcDate.UTC, parse });
defineMembers(globalThis, { Date: LocalDate });
defineMembers(prototype, {
  constructor: LocalDate,
  /** @this {Date} */
  toTimeString() {
    return formatTime(this);
  },
  /** @this {Date} */
  toString() {
    const day = toDateString.call(toLocalFields(this));
    return Number.isNaN(getTime.call(this)) ? day : `${day} ${formatTime(this)}`;
  },
});

/** Makes `name` the zone of `Date` and the default zone of `Intl`. @param {string} name */
export function setTimeZone(name) {
  if (name === "UTC") return;
  zone = setDefaultZone(name);
  for (const field of [...FIELDS, "Day"]) {
    const get = prototype[`getUTC${field}`];
    defineMembers(prototype, {
      /** @this {Date} */
      [`get${field}`]() {
        return get.call(toLocalFields(this));
      },
    });
  }
  for (const field of FIELDS) {
    const set = prototype[`setUTC${field}`];
    defineMembers(prototype, {
      /** @this {Date} @param {unknown[]} values */
      [`set${field}`](...values) {
        return setTime.call(this, fromLocalFields(set.apply(toLocalFields(this), values)));
      },
    });
  }
  defineMembers(prototype, {
    /** @this {Date} */
    getTimezoneOffset() {
      return Math.trunc((getTime.call(this) - getTime.call(toLocalFields(this))) / 60_000);
    },
    /** @this {Date} */
    getYear() {
      return this.getFullYear() - 1900;
    },
    /** @this {Date} */
    toDateString() {
      return toDateString.call(toLocalFields(this));
    },
  });
}
