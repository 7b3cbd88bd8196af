// CompressionStream and DecompressionStream.
import { toBytes } from "../bytes.js";
import { createCompressor, createDecompressor } from "../compression.js";
import { defineClassTag } from "../inspect.js";
import { GenericTransformStream } from "./streams.js";

/** @import { Codec, Flush, Format } from "../compression.js" */
/** @import { Controller } from "./streams.js" */

/** @type {Format[]} */
const FORMATS = ["gzip", "deflate", "deflate-raw", "brotli"];

/** @param {unknown} format */
function parseFormat(format) {
  const name = `${format}`;
  const supported = FORMATS.find((other) => other === name);
  if (!supported) throw new TypeError(`The format must be one of ${FORMATS.join(", ")}, not ${name}`);
  return supported;
}

/** @param {Codec} codec */
function createTransformer(codec) {
  /** @type {(chunk: unknown, flush: Flush, output: Controller) => void} */
  function process(chunk, flush, output) {
    const input = toBytes(chunk);
    if (!(input.buffer instanceof ArrayBuffer)) throw new TypeError("A chunk cannot be in a SharedArrayBuffer");
    try {
      for (const bytes of codec.process(input, flush)) output.enqueue(bytes);
    } catch (error) {
      throw new TypeError(/** @type {Error} */ (error).message, { cause: error });
    }
    if (codec.unreadLength > 0) throw new TypeError("There is more input after the end of the compressed data");
  }
  return {
    transform: (/** @type {unknown} */ chunk, /** @type {Controller} */ output) => process(chunk, "none", output),
    flush: (/** @type {Controller} */ output) => process(new Uint8Array(), "finish", output),
  };
}

export class CompressionStream extends GenericTransformStream {
  /** @param {string} format */
  constructor(format) {
    super(createTransformer(createCompressor(parseFormat(format))));
  }
}

export class DecompressionStream extends GenericTransformStream {
  /** @param {string} format */
  constructor(format) {
    super(createTransformer(createDecompressor(parseFormat(format), { allowsMembers: false })));
  }
}

defineClassTag(CompressionStream);
defineClassTag(DecompressionStream);
