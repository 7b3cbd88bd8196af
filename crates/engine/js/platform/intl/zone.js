// Time zones: their offsets and names.
import natives from "onemcp:platform";
import { getLocaleRow } from "./locale.js";

/** @typedef {{ id: string, offsetAt(time: number): number }} Zone Offsets are in seconds. */

const pad = (/** @type {number} */ number) => String(number).padStart(2, "0");

let defaultZoneName = "UTC";

/** @param {string} name */
export const setDefaultZone = (name) => resolveZone((defaultZoneName = name));

/** @param {unknown} name @returns {Zone} */
export function resolveZone(name = defaultZoneName) {
  if (name === "UTC") return { id: name, offsetAt: () => 0 };
  const fixed = /^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$/.exec(String(name));
  if (fixed) {
    const [, sign, hours, minutes = "00"] = fixed;
    const offset = Number(`${sign}60`) * (Number(hours) * 60 + Number(minutes));
    return { id: `${sign}${hours}:${minutes}`, offsetAt: () => offset };
  }
  const id = natives.zoneName(String(name).toWellFormed());
  if (!id) throw new RangeError(`Invalid time zone specified: ${name}. Use an IANA name such as America/New_York.`);
  return { id, offsetAt: (time) => natives.zoneOffset(id, Math.floor(time / 1000)) };
}

/** The name that CLDR prefers, such as Asia/Calcutta for Asia/Kolkata. @param {Zone} zone @returns {string} */
export const getCanonicalZoneId = ({ id }) => (id === "UTC" ? id : (getLocaleRow("zones").aliases[id] ?? id));

/** @param {any} names @param {number} offset @param {boolean} long */
function formatOffset({ prefix, minus }, offset, long) {
  const size = Math.abs(offset);
  const [hours, minutes, seconds] = [Math.floor(size / 3600), Math.floor(size / 60) % 60, size % 60];
  const rest = (long || minutes || seconds ? `:${pad(minutes)}` : "") + (seconds ? `:${pad(seconds)}` : "");
  return `${prefix}${offset < 0 ? minus : "+"}${long ? pad(hours) : hours}${rest}`;
}

/** @param {Zone} zone @param {string} locale @param {string} style @param {number} time */
export function getZoneName(zone, locale, style, time) {
  const names = getLocaleRow(`${locale}/zones`);
  const offset = zone.offsetAt(time);
  /** @type {[Record<number, number>, number?][] | undefined} */
  const periods = style.endsWith("Offset") ? undefined : getLocaleRow("zones").byZone[getCanonicalZoneId(zone)];
  const [nameIndices] = periods?.find(([, start = -Infinity]) => time >= start * 60_000) ?? [];
  const name = nameIndices && names[style][nameIndices[offset / 60]];
  return name || formatOffset(names, offset, style.startsWith("long"));
}
