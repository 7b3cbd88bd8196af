// node:url. The legacy functions are built on the WHATWG parser.
import { withErrorCode } from "../bytes.js";
import { URL, URLSearchParams } from "../web/url.js";
import path from "./path.js";
import querystring from "./querystring.js";

/** Lets the parser take a relative reference. It is never contacted. */
const PLACEHOLDER = "relative://relative.invalid";

/** @param {any} parts A URL, a string, or what `parse` gives. */
function format(parts) {
  if (typeof parts === "string" || parts instanceof URL) return String(parts);
  const ensurePrefix = (/** @type {string} */ prefix, /** @type {string} */ text) =>
    text && !text.startsWith(prefix) ? prefix + text : text || "";
  const protocol = parts.protocol?.replace(/:?$/, ":") ?? "";
  const host = parts.host ?? (parts.hostname ? parts.hostname + ensurePrefix(":", `${parts.port ?? ""}`) : "");
  const search = parts.search ?? (typeof parts.query === "object" ? querystring.stringify(parts.query) : "");
  const auth = parts.auth ? `${encodeURIComponent(parts.auth).replaceAll("%3A", ":")}@` : "";
  const slashes = parts.slashes || /^(https?|ftp|file|wss?):/.test(protocol) ? "//" : "";
  return (
    protocol +
    slashes +
    auth +
    host +
    ensurePrefix(host && "/", parts.pathname) +
    ensurePrefix("?", search) +
    ensurePrefix("#", parts.hash)
  );
}

/** @param {string} text @param {boolean} [parseQuery] */
function parse(text, parseQuery) {
  /** @type {any} */
  const url = URL.parse(text);
  const [, pathname, search = "", hash] =
    /^([^?#]*)(\?[^#]*)?(#.*)?/s.exec(url ? url.pathname + url.search + url.hash : text) ?? [];
  const query = search.slice(1);
  return {
    protocol: url?.protocol ?? null,
    slashes: url?.href.startsWith(`${url.protocol}//`) || null,
    auth: url?.username ? querystring.unescape(url.username + (url.password && `:${url.password}`)) : null,
    host: url?.host ?? null,
    port: url?.port || null,
    hostname: url?.hostname ?? null,
    hash: hash ?? null,
    search: search || null,
    query: parseQuery ? querystring.parse(query) : search ? query : null,
    pathname: pathname || null,
    path: pathname + search || null,
    href: url?.href ?? text,
  };
}

export default {
  URL,
  URLSearchParams,
  format,
  parse,
  /** @param {string} from @param {string} to */
  resolve(from, to) {
    const rooted = from.startsWith("/") || to.startsWith("/");
    return String(new URL(to, new URL(from, PLACEHOLDER))).replace(rooted ? PLACEHOLDER : `${PLACEHOLDER}/`, "");
  },
  /** @param {unknown} input */
  fileURLToPath(input) {
    /** @type {any} */
    const url = new URL(input);
    if (url.protocol !== "file:")
      throw withErrorCode(new TypeError("The URL must be of scheme file"), "ERR_INVALID_URL_SCHEME");
    return decodeURIComponent(url.pathname);
  },
  /** @param {string} file */
  pathToFileURL: (file) =>
    new URL(
      `file://${path.resolve(file).replace(/[%?#\\\t\r\n ]/g, encodeURIComponent)}${/.\/$/.test(file) ? "/" : ""}`,
    ),
};
