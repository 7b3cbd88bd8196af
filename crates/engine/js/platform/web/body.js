// The body that Request and Response share.
import natives from "onemcp:platform";
import { toBytes, concatenate, isBinary } from "../bytes.js";
import { Blob, getBlobBytes } from "./blob.js";
import { TextDecoder } from "./encoding.js";
import { FormData, fromMultipart, toMultipart } from "./form-data.js";
import { createByteStream, getWebStreams, isReadableStream } from "./streams.js";
import { URLSearchParams } from "./url.js";

/** @import { Bytes } from "../bytes.js" */
/** @import { Headers } from "./headers.js" */
/** @import { ReadableStream } from "./streams.js" */

/** Content that is already in its final form, and is used without a copy or a content type. */
export class Content {
  /** @param {Bytes | ReadableStream | null} data */
  constructor(data) {
    this.data = data;
  }
}

/** @param {unknown} init @returns {{ bytes: Bytes | ReadableStream | null, type?: string }} */
function extractBody(init) {
  if (init === undefined || init === null) return { bytes: null };
  if (init instanceof Content) return { bytes: init.data };
  if (isReadableStream(init)) return { bytes: init };
  if (typeof Object(init)[Symbol.asyncIterator] === "function")
    return { bytes: getWebStreams().ReadableStream.from(init) };
  if (init instanceof Blob) return { bytes: getBlobBytes(init).slice(), type: init.type };
  if (init instanceof FormData) return toMultipart(init);
  if (isBinary(init)) return { bytes: toBytes(init).slice() };
  const type = init instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  return { bytes: natives.encodeUtf8(`${init}`), type: `${type};charset=UTF-8` };
}

/** Takes the content, or a copy of it if `keep`. @type {(body: Body, keep: boolean) => Content} */
export let takeContent;

export class Body {
  #data;
  #headers;
  #used = false;

  /** @param {unknown} init @param {Headers} headers */
  constructor(init, headers) {
    const { bytes, type } = extractBody(init);
    this.#data = bytes;
    this.#headers = headers;
    if (type && !headers.has("content-type")) headers.set("content-type", type);
  }

  get headers() {
    return this.#headers;
  }

  get body() {
    if (this.#data instanceof Uint8Array) this.#data = createByteStream(this.#used ? new Uint8Array() : this.#data);
    return this.#data;
  }

  get bodyUsed() {
    return this.#used || (isReadableStream(this.#data) && (this.#data.locked || this.#data._disturbed));
  }

  async bytes() {
    const { data } = takeContent(this, false);
    return isReadableStream(data) ? concatenate(await Array.fromAsync(data, toBytes)) : (data ?? new Uint8Array());
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    return new TextDecoder().decode(await this.bytes());
  }

  async json() {
    const text = await this.text();
    try {
      return JSON.parse(text);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new SyntaxError(
        `The body is not valid JSON (${error.message}). It starts: ${JSON.stringify(text.slice(0, 120))}`,
      );
    }
  }

  async blob() {
    return new Blob([await this.bytes()], { type: this.#headers.get("content-type") ?? "" });
  }

  async formData() {
    const type = this.#headers.get("content-type") ?? "";
    const boundary = /^multipart\/form-data;.*boundary="?([^";]+)/i.exec(type)?.[1];
    if (boundary) return fromMultipart(await this.bytes(), boundary);
    if (!/^application\/x-www-form-urlencoded/i.test(type))
      throw new TypeError(`A body of type "${type}" is not a form.`);
    const form = new FormData();
    for (const [name, value] of new URLSearchParams(await this.text())) form.append(name, value);
    return form;
  }

  static {
    takeContent = (body, keep) => {
      if (body.bodyUsed) throw new TypeError("Body is unusable: Body has already been read");
      const data = body.#data;
      body.#used = !keep && data !== null;
      if (!keep || data === null) return new Content(data);
      if (data instanceof Uint8Array) return new Content(data.slice());
      const [kept, returned] = data.tee();
      body.#data = kept;
      return new Content(returned);
    };
  }
}
