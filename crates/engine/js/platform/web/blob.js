// Blob and File.
import natives from "onemcp:platform";
import { toBytes, concatenate, isBinary } from "../bytes.js";
import { defineClassTag } from "../inspect.js";
import { TextDecoder } from "./encoding.js";
import { createByteStream } from "./streams.js";

/** A blob's own bytes, which the caller must not change. @type {(blob: Blob) => import("../bytes.js").Bytes} */
export let getBlobBytes;

export class Blob {
  #bytes;
  #type;

  /** @param {Iterable<unknown>} parts @param {{ type?: string }} [options] */
  constructor(parts = [], options) {
    if (typeof parts !== "object") throw new TypeError("A Blob takes an array of parts, as in new Blob([text])");
    const chunk = (/** @type {unknown} */ part) =>
      part instanceof Blob ? part.#bytes : isBinary(part) ? toBytes(part) : natives.encodeUtf8(`${part}`);
    this.#bytes = concatenate(Array.from(parts, chunk));
    const type = `${options?.type ?? ""}`;
    this.#type = /^[ -~]*$/.test(type) ? type.toLowerCase() : "";
  }

  get size() {
    return this.#bytes.length;
  }

  get type() {
    return this.#type;
  }

  /** @param {number} [start] @param {number} [end] @param {string} [type] */
  slice(start, end, type) {
    return new Blob([this.#bytes.subarray(start, end)], { type });
  }

  async text() {
    return new TextDecoder().decode(this.#bytes);
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  stream() {
    return createByteStream(this.#bytes);
  }

  static {
    getBlobBytes = (blob) => blob.#bytes;
  }
}

export class File extends Blob {
  #name;
  #lastModified;

  /** @param {Iterable<unknown>} parts @param {string} name @param {{ type?: string, lastModified?: number }} [options] */
  constructor(parts, name, options) {
    super(parts, options);
    this.#name = `${name}`;
    this.#lastModified = Number(options?.lastModified ?? Date.now());
  }

  get name() {
    return this.#name;
  }

  get lastModified() {
    return this.#lastModified;
  }
}

defineClassTag(Blob, ["size", "type"]);
defineClassTag(File, ["size", "type", "name", "lastModified"]);
