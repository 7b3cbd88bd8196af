// Decodes files as text. Invalid bytes are an error, because replacing them would corrupt the data without a sign.

import { TextDecoder, findMarkedEncoding } from "../platform/web/encoding.js";
import { readChunks } from "./chunks.js";

/**
 * Yields a file's text in pieces, without its byte order mark.
 * @param {unknown} path
 * @param {string} [encoding] A label that `TextDecoder` accepts.
 * @returns {AsyncGenerator<string>}
 */
export async function* readTextChunks(path, encoding) {
  let decoder;
  try {
    for await (const chunk of readChunks(path)) {
      decoder ??= new TextDecoder(findMarkedEncoding(chunk) ?? encoding, { fatal: true });
      yield decoder.decode(chunk, { stream: true });
    }
    if (decoder) yield decoder.decode();
  } catch (error) {
    if (/** @type {any} */ (error).code !== "ERR_ENCODING_INVALID_ENCODED_DATA") throw error;
    const advice =
      'Pass its `encoding`, such as "windows-1252", "shift_jis" or "gbk", and check that the text makes sense. For a binary file use read(path, "bytes").';
    throw Object.assign(new Error(`EILSEQ: '${path}' is not ${decoder?.encoding} text. ${advice}`), { code: "EILSEQ" });
  }
}

/**
 * Yields a file's lines in batches, one per chunk. A line keeps its trailing `\r`.
 * @param {unknown} path
 * @param {string} [encoding]
 */
export async function* readLineBatches(path, encoding) {
  let partial = "";
  for await (const text of readTextChunks(path, encoding)) {
    const batch = text.split("\n");
    batch[0] = partial + batch[0];
    partial = batch.pop() ?? "";
    yield { batch, ended: true };
  }
  if (partial) yield { batch: [partial], ended: false };
}

/**
 * @param {unknown} path
 * @param {{encoding?: string}} [options]
 */
export async function* readLines(path, options) {
  for await (const { batch } of readLineBatches(path, options?.encoding)) {
    for (const line of batch) yield line.endsWith("\r") ? line.slice(0, -1) : line;
  }
}
