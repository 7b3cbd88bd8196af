// TextEncoder and TextDecoder.
import natives from "onemcp:platform";
import { toBytes, withErrorCode, countIncompleteBytes } from "../bytes.js";
import { defineClassTag } from "../inspect.js";

/** Returns the encoding that a byte order mark at the start of `bytes` names. @param {Uint8Array} bytes */
export function findMarkedEncoding([first, second, third]) {
  if (first === 0xef && second === 0xbb && third === 0xbf) return "utf-8";
  if (first === 0xff && second === 0xfe) return "utf-16le";
  return first === 0xfe && second === 0xff ? "utf-16be" : undefined;
}

export class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return natives.encodeUtf8(`${text}`);
  }

  /** @param {string} text @param {Uint8Array} target */
  encodeInto(text, target) {
    if (!(target instanceof Uint8Array)) throw new TypeError("The destination of encodeInto must be a Uint8Array");
    const head = this.encode(text).subarray(0, target.length);
    const complete = head.subarray(0, head.length - countIncompleteBytes(head, "utf8"));
    if (complete.length > 0) target.set(complete);
    return { read: natives.decodeUtf8(complete, false).length, written: complete.length };
  }
}

export class TextDecoder {
  #encoding;
  #fatal;
  #ignoreBOM;
  /** The decoder of the stream in progress. @type {ReturnType<typeof natives.createDecoder> | undefined} */
  #decodeChunk;

  /** @param {string} label @param {{ fatal?: boolean, ignoreBOM?: boolean } | null} [options] */
  constructor(label = "utf-8", options = undefined) {
    const encoding = natives.getEncodingName(`${label}`);
    if (!encoding)
      throw withErrorCode(new RangeError(`The "${label}" encoding is not supported`), "ERR_ENCODING_NOT_SUPPORTED");
    this.#encoding = encoding;
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() {
    return this.#encoding;
  }

  get fatal() {
    return this.#fatal;
  }

  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  /** @param {unknown} input @param {{ stream?: boolean } | null} [options] */
  decode(input = new Uint8Array(), options = undefined) {
    const isLast = !options?.stream;
    const decodeChunk = this.#decodeChunk ?? natives.createDecoder(this.#encoding, this.#fatal, this.#ignoreBOM);
    const bytes = toBytes(input);
    this.#decodeChunk = isLast ? undefined : decodeChunk;
    const text = decodeChunk(bytes, isLast);
    if (text !== undefined) return text;
    throw withErrorCode(
      new TypeError(`The encoded data was not valid for encoding ${this.#encoding}`),
      "ERR_ENCODING_INVALID_ENCODED_DATA",
    );
  }
}

defineClassTag(TextEncoder);
defineClassTag(TextDecoder);
