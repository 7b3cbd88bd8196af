// The file operations behind both `fs` and `node:fs`. Each sends its request before its first `await`, so requests
// reach the host in program order.

import natives from "onemcp:engine";
import { sendRequest } from "../host.js";
import { stringifyData } from "../json.js";
import { resolveFromCwd } from "../process.js";

/** Web globals that `platform/` defines. @type {any} */
const web = globalThis;

/** @typedef {{position?: number, length?: number}} Range Counted in bytes. */

/** @param {unknown} path */
export function toAbsolutePath(path) {
  if (path instanceof web.URL) return web.require("url").fileURLToPath(path);
  if (typeof path === "string" && path !== "") return resolveFromCwd(path);
  const received = path === "" ? "an empty string" : path instanceof Promise ? "a promise" : typeof path;
  throw Object.assign(new TypeError(`A path must be a string, not ${received}`), { code: "ERR_INVALID_ARG_TYPE" });
}

/**
 * @param {string} name
 * @param {unknown} value
 */
export function validateCount(name, value) {
  if (Number.isSafeInteger(value) && Number(value) >= 0) return Number(value);
  throw new RangeError(`${name} must be a whole number, 0 or more, not ${value}`);
}

/** @param {import("onemcp:engine").FileRequest} fields */
export const sendFileRequest = (fields) => sendRequest(() => natives.file(fields));

/** @param {string} encoding */
export const isUtf8 = (encoding) => /^utf-?8$/i.test(encoding);

/**
 * @param {unknown} path
 * @param {string | undefined} encoding If `undefined`, the result is a Buffer.
 * @param {Range} [range]
 */
export async function readFile(path, encoding, { position = 0, length } = {}) {
  const text = encoding !== undefined && isUtf8(encoding);
  const range = {
    position: validateCount("position", position),
    length: length === undefined ? length : validateCount("length", length),
  };
  const content = await sendFileRequest({ op: "read", path: toAbsolutePath(path), ...range, text });
  if (text) return content;
  const buffer = web.Buffer.from(content.buffer);
  return encoding === undefined ? buffer : buffer.toString(encoding);
}

/**
 * @param {unknown} path
 * @param {any} data Text, bytes, a Blob, a stream, or a value to write as JSON.
 * @param {"overwrite" | "append" | "create"} op
 * @param {string} encoding The encoding of `data`, if it is a string.
 */
export async function writeFile(path, data, op, encoding = "utf8") {
  let content;
  if (typeof data === "string") content = isUtf8(encoding) ? data : web.Buffer.from(data, encoding);
  else if (ArrayBuffer.isView(data)) content = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  else if (data instanceof ArrayBuffer) content = new Uint8Array(data);
  else if (data instanceof web.Blob) content = new Uint8Array(await data.arrayBuffer());
  else if (typeof data?.[Symbol.asyncIterator] === "function")
    content = await web.require("stream/consumers").buffer(data);
  else content = stringifyData(data);
  if (content === undefined) throw new TypeError(`There is nothing to write to ${path}: the data is ${typeof data}`);
  await sendFileRequest({ op, path: toAbsolutePath(path), data: content });
}

/** A file or directory, as returned by `stat` and `readdir`. */
class FileInfo {
  /** @param {{type: string}} fields */
  constructor(fields) {
    this.type = fields.type;
    Object.assign(this, fields);
  }

  isFile() {
    return this.type === "file";
  }

  isDirectory() {
    return this.type === "directory";
  }

  isSymbolicLink() {
    return false;
  }
}

/** @param {unknown} path */
export const requestStat = (path) => sendFileRequest({ op: "stat", path: toAbsolutePath(path) });

/** @param {unknown} path */
export async function stat(path) {
  const fields = await requestStat(path);
  return new FileInfo({ ...fields, mtime: new Date(fields.mtimeMs) });
}

/**
 * @param {unknown} path
 * @param {{recursive?: boolean, withFileTypes?: boolean} | null} [options]
 */
export async function readdir(path = ".", options) {
  const directory = toAbsolutePath(path);
  /** @type {{name: string, type: string}[]} */
  const entries = await sendFileRequest({ op: "readdir", path: directory, recursive: Boolean(options?.recursive) });
  if (!options?.withFileTypes) return entries.map((entry) => entry.name);
  const { basename, dirname, join } = web.require("path");
  return entries.map((entry) => {
    const location = { name: basename(entry.name), parentPath: join(directory, dirname(entry.name)) };
    return new FileInfo({ ...entry, ...location });
  });
}

/** @param {any} error */
const isNotFoundError = (error) => error.code === "ENOENT" || error.code === "ENOTDIR";

/** @param {unknown} path */
export const exists = (path) =>
  stat(path).then(
    () => true,
    (error) => (isNotFoundError(error) ? false : Promise.reject(error)),
  );

/** @param {unknown} path */
export const mkdir = async (path) => sendFileRequest({ op: "mkdir", path: toAbsolutePath(path) });

/** @type {(from: unknown, to: unknown) => Promise<void>} */
export const rename = async (from, to) =>
  sendFileRequest({ op: "rename", path: toAbsolutePath(from), to: toAbsolutePath(to) });

/**
 * @param {unknown} path
 * @param {{recursive?: boolean, force?: boolean}} [options]
 */
export async function remove(path, { recursive, force } = {}) {
  try {
    await sendFileRequest({ op: "remove", path: toAbsolutePath(path), recursive: Boolean(recursive) });
  } catch (error) {
    if (!force || !isNotFoundError(error)) throw error;
  }
}
