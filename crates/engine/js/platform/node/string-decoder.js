// node:string_decoder.
import { toBytes, getCodec, concatenate, normalizeEncoding, countIncompleteBytes } from "../bytes.js";

export class StringDecoder {
  #codec;
  #pendingBytes = new Uint8Array();

  /** @param {string} [encoding] */
  constructor(encoding) {
    this.#codec = getCodec(encoding);
    this.encoding = normalizeEncoding(encoding) ?? "utf8";
  }

  /** @param {unknown} chunk */
  write(chunk) {
    if (typeof chunk === "string") return chunk;
    const bytes = concatenate([this.#pendingBytes, toBytes(chunk)]);
    const end = bytes.length - countIncompleteBytes(bytes, this.encoding);
    this.#pendingBytes = bytes.slice(end);
    return this.#codec.decode(bytes.subarray(0, end));
  }

  /** @param {unknown} [chunk] */
  end(chunk = "") {
    const text = this.write(chunk) + this.#codec.decode(this.#pendingBytes);
    this.#pendingBytes = new Uint8Array();
    return text;
  }
}
