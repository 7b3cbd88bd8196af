// node:zlib.
import natives from "onemcp:platform";
import { nextTick } from "../../process.js";
import { concatenate, getCodec, toBytes, withErrorCode } from "../bytes.js";
import { createCompressor, createDecompressor } from "../compression.js";
import { asBuffer } from "./buffer.js";
import { getNodeStreams } from "./stream.js";

/** @import { Bytes } from "../bytes.js" */
/** @import { Codec, Flush, Format } from "../compression.js" */
/** @typedef {{ level?: number, params?: Record<number, number>, finishFlush?: number, maxOutputLength?: number, dictionary?: unknown }} Options */
/** @typedef {(options: Options, firstChunk: Bytes) => Codec} CodecFactory */

const constants = {
  Z_NO_FLUSH: 0,
  Z_PARTIAL_FLUSH: 1,
  Z_SYNC_FLUSH: 2,
  Z_FULL_FLUSH: 3,
  Z_FINISH: 4,
  Z_OK: 0,
  Z_NO_COMPRESSION: 0,
  Z_BEST_SPEED: 1,
  Z_BEST_COMPRESSION: 9,
  Z_DEFAULT_COMPRESSION: -1,
  Z_DEFAULT_STRATEGY: 0,
  BROTLI_PARAM_MODE: 0,
  BROTLI_PARAM_QUALITY: 1,
  BROTLI_MIN_QUALITY: 0,
  BROTLI_MAX_QUALITY: 11,
};

/** @param {unknown} data */
const toInputBytes = (data) => (typeof data === "string" ? getCodec().encode(data) : toBytes(data));

/** @param {Options} options */
function getLevel({ level = -1 }) {
  if (level >= -1 && level <= 9) return level < 0 ? undefined : level;
  throw withErrorCode(new RangeError(`options.level must be from -1 to 9, not ${level}`), "ERR_OUT_OF_RANGE");
}

/** @param {Options} options @returns {Flush} */
const getLastFlush = ({ finishFlush = constants.Z_FINISH }) => (finishFlush === constants.Z_FINISH ? "finish" : "sync");

/** @type {(format: Format) => CodecFactory} */
const compressAs = (format) => (options) => createCompressor(format, getLevel(options));
/** @type {(format: Format) => CodecFactory} */
const decompressAs = (format) => () => createDecompressor(format, { allowsMembers: true });

/** @type {Record<string, CodecFactory>} */
const CODECS = {
  gzip: compressAs("gzip"),
  deflate: compressAs("deflate"),
  deflateRaw: compressAs("deflate-raw"),
  brotliCompress: ({ params }) => createCompressor("brotli", params?.[constants.BROTLI_PARAM_QUALITY]),
  gunzip: decompressAs("gzip"),
  inflate: decompressAs("deflate"),
  inflateRaw: decompressAs("deflate-raw"),
  brotliDecompress: decompressAs("brotli"),
  unzip: (options, firstChunk) => decompressAs(firstChunk[0] === 0x1f ? "gzip" : "deflate")(options, firstChunk),
};

/** @type {(factory: CodecFactory, options: Options, firstChunk: Bytes) => Codec} */
function createCodec(factory, options, firstChunk) {
  if (options.dictionary) throw new TypeError("options.dictionary is not supported. Import fflate for that.");
  return factory(options, firstChunk);
}

/** @param {CodecFactory} factory @param {unknown} data @param {Options} options */
function convert(factory, data, options) {
  const input = toInputBytes(data);
  const chunks = [];
  let remainingLength = options.maxOutputLength ?? Infinity;
  for (const chunk of createCodec(factory, options, input).process(input, getLastFlush(options))) {
    chunks.push(chunk);
    remainingLength -= chunk.length;
    if (remainingLength < 0) {
      const message = `Cannot create a Buffer larger than ${options.maxOutputLength} bytes`;
      throw withErrorCode(new RangeError(message), "ERR_BUFFER_TOO_LARGE");
    }
  }
  return asBuffer(concatenate(chunks));
}

/** @param {CodecFactory} factory @param {Options} options */
function createStream(factory, options) {
  /** @type {Codec | undefined} */
  let codec;
  /** @type {(input: Bytes, flush: Flush, callback: (error?: unknown) => void) => void} */
  function process(input, flush, callback) {
    try {
      codec ??= createCodec(factory, options, input);
      for (const chunk of codec.process(input, flush)) stream.push(asBuffer(chunk));
    } catch (error) {
      return callback(error);
    }
    callback();
  }
  /** Passes through the stream's queue, so that a flush follows the writes before it. */
  const flushMarker = asBuffer(new Uint8Array());
  const stream = new (getNodeStreams().Transform)({
    transform: (/** @type {Bytes} */ chunk, /** @type {string} */ _encoding, /** @type {() => void} */ callback) =>
      process(chunk, chunk === flushMarker ? "sync" : "none", callback),
    flush: (/** @type {() => void} */ callback) => process(new Uint8Array(), getLastFlush(options), callback),
  });
  return Object.assign(stream, {
    flush: (/** @type {unknown[]} */ ...rest) =>
      void stream.write(
        flushMarker,
        rest.find((item) => item instanceof Function),
      ),
    close: (/** @type {(() => void) | undefined} */ callback) => void stream.destroy(null, callback),
  });
}

/** @type {Record<string, unknown>} */
const zlib = {
  ...constants,
  constants,
  crc32: (/** @type {unknown} */ data, value = 0) => natives.crc32(toInputBytes(data), value),
};

for (const [name, factory] of Object.entries(CODECS)) {
  zlib[`${name}Sync`] = (/** @type {unknown} */ data, /** @type {Options} */ options) =>
    convert(factory, data, options ?? {});
  zlib[name] = (/** @type {unknown} */ data, /** @type {any[]} */ ...rest) => {
    const callback = rest.pop();
    if (typeof callback !== "function") throw new TypeError(`zlib.${name} takes a callback. Use zlib.${name}Sync.`);
    try {
      nextTick(callback, null, convert(factory, data, rest[0] ?? {}));
    } catch (error) {
      nextTick(callback, error);
    }
  };
  zlib[`create${name[0].toUpperCase()}${name.slice(1)}`] = (/** @type {Options} */ options) =>
    createStream(factory, options ?? {});
}

export default zlib;
