// Resolves locales, reads their data and validates options. An unsupported locale or option throws.
import natives from "onemcp:platform";

/** @typedef {{ tag: string, data: string }} Locale `tag` as the script gave it; `data` names its rows. */
/** @typedef {{ type: string, value: string }} Part */

/** @type {Map<string, any>} */
const rows = new Map();

/** Returns one row of the locale table, parsed on first use. @param {string} key */
export function getLocaleRow(key) {
  if (!rows.has(key)) rows.set(key, JSON.parse(natives.localeRow(key) ?? "null"));
  return rows.get(key);
}

/** @param {string} feature @param {string} alternative */
export const createUnsupportedError = (feature, alternative) =>
  new RangeError(`${feature} is not available in this sandbox. ${alternative}`);

/** @param {any} locales @returns {string[]} */
export function getCanonicalLocales(locales = []) {
  const tags = Array.from(typeof locales === "string" ? [locales] : locales, (tag) => {
    if (!/^[a-z]{2,3}(-[a-z\d]{1,8})*$/i.test(tag)) throw new RangeError(`Invalid language tag: ${tag}`);
    const [name, ...extensions] = String(tag)
      .toLowerCase()
      .split(/(?=-[a-z]-)/);
    const cased = name.replace(/-[a-z]{2}\b|-[a-z](?=[a-z]{3}\b)/g, (letters) => letters.toUpperCase());
    return cased + extensions.join("");
  });
  return [...new Set(tags)];
}

/** @param {string} tag @returns {string | undefined} */
function findDataLocale(tag) {
  // These Unicode extensions select an hour cycle, or name the defaults.
  const requested = tag.replace(/^zh-Hans/, "zh").replace(/-u(-hc-h\d\d|-ca-gregory|-nu-latn)+$/, "");
  return getLocaleRow("locales").find(
    (/** @type {string} */ supported) => supported === requested || supported.startsWith(`${requested}-`),
  );
}

/** @param {unknown} locales */
export const supportedLocalesOf = (locales) => getCanonicalLocales(locales).filter(findDataLocale);

/** Returns the first supported locale of `locales`. @param {unknown} locales @returns {Locale} */
export function resolveLocale(locales) {
  // Code passes these two unassigned tags to get the default locale.
  const tags =
    locales === undefined || locales === "default" || locales === "fullwide" ? [] : getCanonicalLocales(locales);
  if (tags.length === 0) return { tag: "en-US", data: "en-US" };
  for (const tag of tags) {
    const data = findDataLocale(tag);
    if (data) return { tag, data };
  }
  throw createUnsupportedError(`The locale ${tags.join(", ")}`, `Use one of ${getLocaleRow("locales").join(", ")}.`);
}

/**
 * Returns the option `name`, which must be one of `allowed`.
 * @param {any} options @param {string} name @param {readonly (string | undefined)[]} allowed The first is the default.
 * @returns {any}
 */
export function getEnumOption(options, name, allowed) {
  if (options[name] === undefined) return allowed[0];
  const value = String(options[name]);
  if (allowed.includes(value)) return value;
  throw new RangeError(`Value ${value} out of range for option ${name}. Use ${allowed.filter(Boolean).join(", ")}.`);
}

/** @param {any} options @param {string} name @param {number} min @param {number} max */
export function getIntegerOption(options, name, min, max) {
  if (options[name] === undefined) return undefined;
  const value = Number(options[name]);
  if (!(value >= min && value <= max)) throw new RangeError(`${name} value is out of range.`);
  return Math.floor(value);
}

/**
 * Throws if an option differs from its only supported value.
 * @param {any} options
 * @param {Record<string, unknown>} supported
 */
export function rejectUnsupportedOptions(options, supported) {
  for (const name in supported) {
    if (options[name] !== undefined && options[name] !== supported[name]) {
      throw createUnsupportedError(`The option ${name}: ${options[name]}`, "Leave it out.");
    }
  }
}

/** @param {Record<string, unknown>} options */
export const withoutUndefined = (options) =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));

/** @param {Part[]} parts */
export function joinParts(parts) {
  let text = "";
  for (const part of parts) text += part.value;
  return text;
}
