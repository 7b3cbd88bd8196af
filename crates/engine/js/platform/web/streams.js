// The globals of web streams, from `web-streams-polyfill`, and the transforms between text and bytes.
import { defineBuiltIn, defineGlobals } from "../../host.js";
import { findLibrary, getLibrary, onLibraryLoad } from "../../libraries.js";
import { toBytes } from "../bytes.js";
import { defineClassTag } from "../inspect.js";
import { TextDecoder, TextEncoder } from "./encoding.js";

const PACKAGE = "web-streams-polyfill";

/** @typedef {{ enqueue(chunk: unknown): void }} Controller */
/** @typedef {AsyncIterable<unknown> & { locked: boolean, _disturbed: boolean, tee(): ReadableStream[] }} ReadableStream */

export const getWebStreams = () => getLibrary(PACKAGE, "ReadableStream");

/** @param {unknown} value @returns {value is ReadableStream} */
export function isReadableStream(value) {
  const streams = findLibrary(PACKAGE);
  return streams !== undefined && value instanceof streams.ReadableStream;
}

/** Returns a byte stream with a copy of `bytes` as its one chunk. @param {Uint8Array} bytes @returns {ReadableStream} */
export function createByteStream(bytes) {
  /** @param {Controller & { close(): void }} controller */
  function start(controller) {
    if (bytes.length > 0) controller.enqueue(new Uint8Array(bytes));
    controller.close();
  }
  return new (getWebStreams().ReadableStream)({ type: "bytes", start });
}

/** The base of the classes that have the two ends of a `TransformStream`, and are not one. */
export class GenericTransformStream {
  #stream;

  /** @param {{ transform(chunk: unknown, controller: Controller): void, flush(controller: Controller): void }} transformer */
  constructor(transformer) {
    this.#stream = new (getWebStreams().TransformStream)(transformer);
  }

  get readable() {
    return this.#stream.readable;
  }

  get writable() {
    return this.#stream.writable;
  }
}

class TextDecoderStream extends GenericTransformStream {
  #decoder;

  /** @param {string} [label] @param {object} [options] */
  constructor(label, options) {
    const decoder = new TextDecoder(label, options);
    const send = (/** @type {string} */ text, /** @type {Controller} */ output) => text && output.enqueue(text);
    super({
      transform: (chunk, output) => send(decoder.decode(toBytes(chunk), { stream: true }), output),
      flush: (output) => send(decoder.decode(), output),
    });
    this.#decoder = decoder;
  }

  get encoding() {
    return this.#decoder.encoding;
  }

  get fatal() {
    return this.#decoder.fatal;
  }

  get ignoreBOM() {
    return this.#decoder.ignoreBOM;
  }
}

class TextEncoderStream extends GenericTransformStream {
  constructor() {
    /** The first half of a surrogate pair, if the last chunk ended with one. */
    let pending = "";
    const send = (/** @type {string} */ text, /** @type {Controller} */ output) =>
      text && output.enqueue(new TextEncoder().encode(text));
    super({
      transform(chunk, output) {
        const text = `${pending}${chunk}`;
        pending = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
        send(text.slice(0, text.length - pending.length), output);
      },
      flush: (output) => send(pending, output),
    });
  }

  get encoding() {
    return "utf-8";
  }
}

defineClassTag(TextDecoderStream);
defineClassTag(TextEncoderStream);

/** @param {Record<string, unknown>} transforms The classes, besides those of this file, that need the package. */
export function defineStreamGlobals(transforms) {
  onLibraryLoad(PACKAGE, (streams) => {
    const globals = { ...streams, ...transforms, TextDecoderStream, TextEncoderStream };
    defineClassTag(streams.ReadableStream, ["locked"]);
    defineClassTag(streams.WritableStream, ["locked"]);
    defineGlobals(globals);
    defineBuiltIn("stream/web", globals);
  });
}
