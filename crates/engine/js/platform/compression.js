// The stream codecs behind `CompressionStream` and `node:zlib`.
import natives from "onemcp:platform";
import { getLibrary } from "../libraries.js";
import { concatenate, withErrorCode } from "./bytes.js";

/** @import { Bytes } from "./bytes.js" */
/** @typedef {"gzip" | "deflate" | "deflate-raw" | "brotli"} Format */
/** @typedef {"none" | "sync" | "finish"} Flush */
/** @typedef {{ unreadLength: number, process(input: Bytes, flush: Flush): Iterable<Bytes> }} Codec */

const DEFAULT_LEVEL = 6;
/** Node's default of 11 takes about a minute for each megabyte in this engine. */
const DEFAULT_BROTLI_QUALITY = 5;
/** Given no size, the package trusts the one in the header, and does not check that the input is whole. */
const UNKNOWN_OUTPUT_SIZE = 0;

/** @type {(message: string, code: string, errno: number) => Error} */
const createZlibError = (message, code, errno) => Object.assign(new Error(message), { errno, code });

/** @implements {Codec} */
class DeflateCodec {
  /** The number of bytes that followed the end of the compressed data. */
  unreadLength = 0;
  #isEnded = false;
  #createStep;
  #step;
  #allowsMembers;

  /**
   * @param {Format} format
   * @param {number | undefined} level If `undefined`, it decompresses.
   * @param {boolean} allowsMembers Whether a gzip member may follow another.
   */
  constructor(format, level, allowsMembers) {
    this.#createStep = () => natives.createDeflateCodec(format, level);
    this.#step = this.#createStep();
    this.#allowsMembers = allowsMembers && format === "gzip";
  }

  /** @param {Bytes} input @param {Flush} flush */
  *process(input, flush) {
    for (let hasWork = true; hasWork;) {
      // Zero bytes after a member are padding.
      if (this.#isEnded && this.#allowsMembers && this.unreadLength === 0 && input[0])
        [this.#step, this.#isEnded] = [this.#createStep(), false];
      if (this.#isEnded) break;
      let step;
      try {
        step = this.#step(input, flush);
      } catch (error) {
        throw createZlibError(/** @type {Error} */ (error).message, "Z_DATA_ERROR", -3);
      }
      input = input.subarray(step.readLength);
      this.#isEnded = step.isEnded;
      hasWork = step.isFull || input.length > 0;
      if (step.output.length > 0) yield step.output;
    }
    this.unreadLength += input.length;
    if (flush === "finish" && !this.#isEnded) throw createZlibError("unexpected end of file", "Z_BUF_ERROR", -5);
  }
}

/** The package has no incremental decoder, so the input is collected until it ends. @implements {Codec} */
class BrotliCodec {
  unreadLength = 0;
  /** @type {Bytes[]} */
  #chunks = [];
  #convert;

  /** @param {number | undefined} quality If `undefined`, it decompresses. */
  constructor(quality) {
    const { brotliDecode, brotliEncode } = getLibrary("brotli-lib", '"brotli" as a string literal');
    /** @type {(bytes: Bytes) => Bytes} */
    this.#convert = (bytes) =>
      quality === undefined ? brotliDecode(bytes, UNKNOWN_OUTPUT_SIZE) : brotliEncode(bytes, { quality });
  }

  /** @param {Bytes} input @param {Flush} flush */
  *process(input, flush) {
    this.#chunks.push(new Uint8Array(input));
    if (flush !== "finish") return;
    let output;
    try {
      output = this.#convert(concatenate(this.#chunks));
    } catch (error) {
      throw withErrorCode(new Error(`Invalid Brotli data: ${/** @type {Error} */ (error).message}`), "Z_DATA_ERROR");
    }
    if (output.length > 0) yield new Uint8Array(output);
  }
}

/** @param {Format} format @param {number} [level] @returns {Codec} */
export const createCompressor = (format, level) =>
  format === "brotli"
    ? new BrotliCodec(level ?? DEFAULT_BROTLI_QUALITY)
    : new DeflateCodec(format, level ?? DEFAULT_LEVEL, false);

/** @param {Format} format @param {{ allowsMembers: boolean }} options @returns {Codec} */
export const createDecompressor = (format, { allowsMembers }) =>
  format === "brotli" ? new BrotliCodec(undefined) : new DeflateCodec(format, undefined, allowsMembers);
