/** An ISO date without a time is in UTC. */
const ISO_DATE = /^(?:[+-]\d{6}|\d{4})(?:-\d\d){0,2}$/;
const EXPLICIT_ZONE = /(?:\dZ|\b(?:Z|GMT|UTC?|[ECMP][SD]T|[WCE]ES?T))\b|:\d\d(?:[.,]\d+)?\s*(?:[AP]M\s*)?[+-]\d/i;

/** Recognizes the common case, such as the result of `toISOString`, without a pattern. @param {string} text */
const isIsoTimestamp = (text) => text[10] === "T" && text[text.length - 1] === "Z";

/** Returns true if `Date.parse` reads `text` in the local time zone. @param {string} text */
export const isLocalTimeText = (text) =>
  !isIsoTimestamp(text) && !ISO_DATE.test(text) && !EXPLICIT_ZONE.test(text.replace(/\(.*\)/, ""));
