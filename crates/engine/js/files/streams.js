// `fs.createReadStream` and `fs.createWriteStream`.

import { findLibrary } from "../libraries.js";
import { getNodeStreams } from "../platform/node/stream.js";
import { StringDecoder } from "../platform/node/string-decoder.js";
import { concatenate } from "../platform/bytes.js";
import { readChunks } from "./chunks.js";
import { writeFile } from "./operations.js";

/** @typedef {{encoding?: string, start?: number, end?: number, highWaterMark?: number, flags?: string}} Options */
/** @typedef {(error?: unknown) => void} Callback */

/** Writes are collected up to this size, because each is a request to the host. */
const WRITE_BUFFER_BYTES = 1 << 20;

/** @param {string | Options | null} [options] @returns {Options} */
const normalizeOptions = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));

/** @param {unknown} path @param {Options} options */
async function* readDecodedChunks(path, { start = 0, end = Infinity, highWaterMark: size, encoding }) {
  const decoder = encoding ? new StringDecoder(encoding) : undefined;
  for await (const chunk of readChunks(path, { position: start, length: end - start + 1, size })) {
    yield decoder ? decoder.write(chunk) : chunk;
  }
  const rest = decoder?.end();
  if (rest) yield rest;
}

/**
 * Without the package behind `node:stream`, the result supports only `for await`.
 * @param {unknown} path
 * @param {string | Options} [options]
 */
export function createReadStream(path, options) {
  const { encoding } = normalizeOptions(options);
  const chunks = readDecodedChunks(path, normalizeOptions(options));
  const readable = findLibrary("readable-stream")?.Readable.from(chunks, { objectMode: false, encoding });
  return readable ? Object.assign(readable, { path, close: () => void readable.destroy() }) : chunks;
}

/** @param {unknown} path @param {string | Options} [options] */
export function createWriteStream(path, options) {
  const { flags = "w", encoding, start } = normalizeOptions(options);
  if (start !== undefined || flags.startsWith("r")) throw new TypeError("A stream writes only at the end of its file.");
  /** @type {(data: unknown, mode: "overwrite" | "append" | "create", callback: Callback) => void} */
  const write = (data, mode, callback) => void writeFile(path, data, mode).then(() => callback(), callback);
  const stream = new (getNodeStreams().Writable)({
    defaultEncoding: encoding,
    highWaterMark: WRITE_BUFFER_BYTES,
    construct: (/** @type {Callback} */ callback) =>
      write("", flags.includes("x") ? "create" : flags.includes("a") ? "append" : "overwrite", callback),
    writev(/** @type {{chunk: Uint8Array}[]} */ entries, /** @type {Callback} */ callback) {
      const bytes = concatenate(entries.map(({ chunk }) => chunk));
      stream.bytesWritten += bytes.length;
      write(bytes, "append", callback);
    },
  });
  return Object.assign(stream, { path, bytesWritten: 0, close: stream.end });
}
