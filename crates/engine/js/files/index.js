// The globals `read`, `write`, `search` and `fs`. They take the options of the MCP tools of the same names.

import natives from "onemcp:engine";
import { defineGlobals, sendRequest } from "../host.js";
import { readChunks } from "./chunks.js";
import { readCsv } from "./csv.js";
import { nodeFs, promises } from "./node.js";
import {
  validateCount,
  exists,
  isUtf8,
  toAbsolutePath,
  readFile,
  remove,
  sendFileRequest,
  writeFile,
} from "./operations.js";
import { readLineBatches, readLines, readTextChunks } from "./text.js";

const MAX_MATCHES = 2 ** 31;
const MAX_TOOLS = 10;
const BINARY_ENCODINGS = ["bytes", "binary", "buffer"];
/** These give the bytes as text, as Node does. Any other encoding is a label for `TextDecoder`. */
const BUFFER_ENCODINGS = ["base64", "base64url", "hex", "latin1", "ascii"];
/** Must match `RESOURCE_SERVER` in the protocol crate. */
const RESOURCE_SERVER = "";
const URI_PATTERN = /^(?:[a-z][a-z\d+.-]+:\/\/|urn:)/i;
/** @type {any} */
const web = globalThis;
const MODES = ["overwrite", "append", "create"];

/**
 * Merges the arguments into one options object. `first` may be that object, as in the MCP tool, and `options` may be
 * an encoding.
 * @param {string} key
 * @param {any} first
 * @param {any} options
 */
function normalizeArguments(key, first, options) {
  if (first?.constructor === Object && key in first) return { ...first, ...options };
  return { ...(typeof options === "string" ? { encoding: options } : options), [key]: first };
}

/** @type {(path: unknown, encoding?: string) => Promise<string>} */
const decodeFile = async (path, encoding) => (await Array.fromAsync(readTextChunks(path, encoding))).join("");

/**
 * Reads a whole file that is UTF-8 or starts with a byte order mark, and drops the mark.
 * @param {unknown} path
 */
const readText = (path) =>
  readFile(path, "utf8").then(
    (text) => (text[0] === "\ufeff" ? text.slice(1) : text),
    (error) => (error.code === "EILSEQ" ? decodeFile(path) : Promise.reject(error)),
  );

/** @type {(path: unknown, options?: unknown) => Promise<unknown>} */
async function read(file, options) {
  const request = normalizeArguments("path", file, options);
  const isResource = typeof request.path === "string" && URI_PATTERN.test(request.path);
  return isResource ? readResource(request) : readSessionFile(request);
}

/** @type {(request: Record<string, any>) => Promise<unknown>} */
async function readResource({ path, encoding = "utf8", ...range }) {
  if (Object.keys(range).length > 0) throw new TypeError(`read() takes only "encoding" for the resource ${path}`);
  const content = await sendRequest(() => natives.tool(RESOURCE_SERVER, "read", JSON.stringify({ uri: path }), false));
  if (typeof content === "string" && encoding !== null && isUtf8(encoding)) return content;
  const bytes = web.Buffer.from(content);
  if (encoding === null || BINARY_ENCODINGS.includes(encoding)) return bytes;
  if (BUFFER_ENCODINGS.includes(encoding)) return bytes.toString(encoding);
  try {
    return new web.TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new TypeError(`${path} is not ${encoding} text. Read it as "bytes".`, { cause });
  }
}

/** @type {(request: Record<string, any>) => Promise<unknown>} */
async function readSessionFile({ path, encoding = "utf8", offset, limit, position, length }) {
  if (offset === undefined && limit === undefined) {
    if (encoding === null || BINARY_ENCODINGS.includes(encoding))
      return readFile(path, undefined, { position, length });
    if (position !== undefined || length !== undefined || BUFFER_ENCODINGS.includes(encoding))
      return readFile(path, encoding, { position, length });
    return isUtf8(encoding) ? readText(path) : decodeFile(path, encoding);
  }
  let skip = validateCount("offset", offset ?? 0);
  let remaining = limit === undefined ? Infinity : validateCount("limit", limit);
  let text = "";
  for await (const { batch, ended } of readLineBatches(path, isUtf8(encoding) ? undefined : encoding)) {
    const selected = batch.slice(skip, skip + remaining);
    if (selected.length > 0) text += selected.join("\n") + (ended ? "\n" : "");
    skip = Math.max(skip - batch.length, 0);
    remaining -= selected.length;
    if (remaining === 0) break;
  }
  return text;
}

/** @type {(path: unknown, data?: unknown, options?: unknown) => Promise<void>} */
async function write(file, data, options) {
  const {
    path,
    content = data,
    encoding,
    append,
    mode = append ? "append" : "overwrite",
  } = normalizeArguments("path", file, options);
  if (!MODES.includes(mode)) throw new TypeError(`mode must be one of ${MODES.join(", ")}, not ${mode}`);
  return writeFile(path, content, mode, encoding);
}

/** @type {(pattern: unknown, options?: unknown) => Promise<unknown[]>} */
async function search(query, options) {
  const settings = normalizeArguments("pattern", query, typeof options === "string" ? { path: options } : options);
  const { pattern, type = "content", path = ".", filePattern } = settings;
  const isRegExp = pattern instanceof RegExp;
  if (!isRegExp && typeof pattern !== "string") throw new TypeError("The pattern must be a string or a RegExp");
  const text = isRegExp ? pattern.source : pattern;
  const maxResults = Math.min(
    validateCount("maxResults", settings.maxResults ?? (type === "tools" ? MAX_TOOLS : MAX_MATCHES)),
    MAX_MATCHES,
  );
  if (type === "tools") return sendRequest(() => natives.searchTools(text, maxResults));
  if (type !== "content" && type !== "files") throw new TypeError(`type must be content, files or tools, not ${type}`);
  const caseSensitive = Boolean(settings.caseSensitive ?? !(isRegExp && pattern.ignoreCase));
  const { matches, truncated } = await sendFileRequest({
    op: type,
    pattern: text,
    path: toAbsolutePath(path),
    filePattern,
    caseSensitive,
    maxResults,
  });
  if (truncated && matches.length < maxResults) {
    const message = `EFBIG: the matches after the first ${matches.length} exceed policy.limits.resultBytes.`;
    throw Object.assign(new Error(`${message} Narrow the search, or pass maxResults.`), { code: "EFBIG" });
  }
  // Scripts expect either an array or `{matches, truncated}`, so the result supports both.
  return Object.defineProperties(matches, { matches: { value: matches }, truncated: { value: truncated } });
}

/** @param {unknown} path */
async function exportFile(path) {
  const data = await readFile(path, undefined);
  return sendRequest(() => natives.exportFile(toAbsolutePath(path).replace(/^.*\//s, ""), data));
}

// Includes Node's API, so that a script written for it either works or gets an error naming the alternative.
const fs = {
  ...nodeFs,
  ...promises,
  read,
  write,
  search,
  exists,
  remove,
  lines: readLines,
  chunks: readChunks,
  csv: readCsv,
  export: exportFile,
};
defineGlobals({ read, write, search, fs });
