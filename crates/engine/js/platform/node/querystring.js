// node:querystring.
import { percentDecode } from "../web/url.js";

/** @param {string} query @param {string} [separator] @param {string} [equals] */
function parse(query, separator, equals) {
  /** @type {Record<string, string | string[]>} */
  const fields = Object.create(null);
  for (const field of typeof query === "string" ? query.split(separator || "&").filter(Boolean) : []) {
    const [head, ...rest] = field.replaceAll("+", " ").split(equals || "=");
    const [name, value] = [head, rest.join(equals || "=")].map(percentDecode);
    const earlier = fields[name];
    if (Array.isArray(earlier)) earlier.push(value);
    else fields[name] = earlier === undefined ? value : [earlier, value];
  }
  return fields;
}

/** @param {any} value */
const escapeValue = (value) =>
  ["string", "boolean", "bigint"].includes(typeof value) || Number.isFinite(value) ? encodeURIComponent(value) : "";

/** @param {object} [fields] @param {string} [separator] @param {string} [equals] */
const stringify = (fields, separator, equals) =>
  Object.entries(fields ?? {})
    .flatMap(([name, values]) =>
      [values].flat().map((value) => escapeValue(name) + (equals || "=") + escapeValue(value)),
    )
    .join(separator || "&");

export default {
  parse,
  stringify,
  decode: parse,
  encode: stringify,
  escape: encodeURIComponent,
  unescape: percentDecode,
};
