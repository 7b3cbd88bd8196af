// URL and URLSearchParams.
import natives from "onemcp:platform";
import { withErrorCode } from "../bytes.js";
import { CUSTOM, defineClassTag, inspect } from "../inspect.js";
import { CHANGED, EntryList, PAIRS, toPairs } from "./entry-list.js";

/** In the order of `src/platform/url.rs`. */
const COMPONENTS = [
  "href",
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
  "origin",
];
const SEARCH = COMPONENTS.indexOf("search");

/** Like `decodeURIComponent`, but bad escapes stay and bad bytes become U+FFFD. @param {string} text */
export const percentDecode = (text) =>
  text.replace(/(%[\da-f]{2})+/gi, (run) => natives.decodeUtf8(Uint8Array.fromHex(run.replaceAll("%", "")), false));

/** @param {string} text */
const formEncode = (text) =>
  encodeURIComponent(text).replace(/[!'()~]|%20/g, (found) =>
    found === "%20" ? "+" : `%${found.charCodeAt(0).toString(16).toUpperCase()}`,
  );

/** @param {string} query @returns {[string, string][]} */
function parseQuery(query) {
  const fields = query.replace(/^\?/, "").replaceAll("+", " ").split("&").filter(Boolean);
  return fields.map((field) => {
    const index = field.includes("=") ? field.indexOf("=") : field.length;
    return [percentDecode(field.slice(0, index)), percentDecode(field.slice(index + 1))];
  });
}

export class URLSearchParams extends EntryList {
  /** @param {unknown} [init] */
  constructor(init) {
    super();
    if (typeof init !== "object") this[PAIRS] = parseQuery(`${init ?? ""}`.toWellFormed());
    else if (init) for (const [name, value] of toPairs(init)) this.append(name, value);
  }

  get size() {
    return this[PAIRS].length;
  }

  sort() {
    this[PAIRS].sort(([a], [b]) => (a < b ? -1 : Number(a > b)));
    this[CHANGED]();
  }

  toString() {
    return this[PAIRS].map(([name, value]) => `${formEncode(name)}=${formEncode(value)}`).join("&");
  }

  [CUSTOM]() {
    const entries = this[PAIRS].map(([name, value]) => `${inspect(name)} => ${inspect(value)}`);
    if (entries.join(", ").length > 80) return `URLSearchParams {\n  ${entries.join(",\n  ")} }`;
    return entries.length > 0 ? `URLSearchParams { ${entries.join(", ")} }` : "URLSearchParams {}";
  }
}

/** @param {unknown} input @param {unknown} [base] */
const parse = (input, base) =>
  natives.parseUrl(`${input}`.toWellFormed(), base === undefined ? base : `${base}`.toWellFormed());

/** @param {unknown} input @param {unknown} [base] */
function parseOrThrow(input, base) {
  const components = parse(input, base);
  if (!components)
    throw Object.assign(withErrorCode(new TypeError("Invalid URL"), "ERR_INVALID_URL"), { input: `${input}` });
  return components;
}

export class URL {
  #components;
  /** @type {URLSearchParams | undefined} */
  #params;

  /** @param {unknown} input @param {unknown} [base] */
  constructor(input, base) {
    this.#components = parseOrThrow(input, base);
  }

  /** @param {unknown} input @param {unknown} [base] */
  static canParse(input, base) {
    return parse(input, base) !== undefined;
  }

  /** @param {unknown} input @param {unknown} [base] */
  static parse(input, base) {
    return URL.canParse(input, base) ? new URL(input, base) : null;
  }

  /** @param {string} name @param {unknown} value */
  #change(name, value) {
    const changed =
      name === "href" ? parseOrThrow(value) : natives.changeUrl(this.toString(), name, `${value}`.toWellFormed());
    this.#components = changed ?? this.#components;
  }

  get searchParams() {
    if (!this.#params) {
      const params = (this.#params = new URLSearchParams(this.#components[SEARCH]));
      Object.defineProperty(params, CHANGED, { value: () => this.#change("search", params) });
    }
    return this.#params;
  }

  toString() {
    return this.#components[0];
  }

  toJSON() {
    return this.toString();
  }

  static {
    for (const [index, name] of COMPONENTS.entries()) {
      /** @this {URL} */
      const get = function () {
        return this.#components[index];
      };
      /** @this {URL} @param {unknown} value */
      const set = function (value) {
        this.#change(name, value);
        if (this.#params) this.#params[PAIRS] = parseQuery(this.#components[SEARCH]);
      };
      Object.defineProperty(this.prototype, name, {
        get,
        set: name === "origin" ? undefined : set,
        enumerable: true,
        configurable: true,
      });
    }
  }
}

defineClassTag(URLSearchParams);
defineClassTag(URL, ["href", "origin", ...COMPONENTS.slice(1, SEARCH + 1), "searchParams", "hash"]);
