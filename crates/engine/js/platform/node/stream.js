// node:stream, from `readable-stream`, with the adapters to web streams that the package omits.
import { defineBuiltIn } from "../../host.js";
import { getLibrary, onLibraryLoad } from "../../libraries.js";
import { Blob } from "../web/blob.js";
import { getWebStreams, isReadableStream } from "../web/streams.js";
import { asBuffer } from "./buffer.js";

/** @typedef {(error?: unknown) => void} Callback */

const PACKAGE = "readable-stream";

export const getNodeStreams = () => getLibrary(PACKAGE, 'import "node:stream"');

/** @param {any} writable */
function convertWritableToWeb(writable) {
  /** @type {(start: (callback: Callback) => void) => Promise<void>} */
  const waitForCallback = (start) =>
    new Promise((resolve, reject) => start((error) => (error ? reject(error) : resolve())));
  return new (getWebStreams().WritableStream)({
    start: (/** @type {{ error: Callback }} */ controller) =>
      writable.on("error", (/** @type {unknown} */ error) => controller.error(error)),
    write: (/** @type {unknown} */ chunk) => waitForCallback((callback) => writable.write(chunk, callback)),
    close: () => waitForCallback((callback) => writable.end(callback)),
    abort: (/** @type {unknown} */ reason) => void writable.destroy(reason),
  });
}

/** @param {any} webStream @param {object} [options] */
function convertWritableFromWeb(webStream, options) {
  const writer = webStream.getWriter();
  /** @type {(promise: Promise<unknown>, callback: Callback) => void} */
  const notify = (promise, callback) => void promise.then(() => callback(), callback);
  return new (getNodeStreams().Writable)({
    ...options,
    write: (/** @type {unknown} */ chunk, /** @type {string} */ _encoding, /** @type {Callback} */ callback) =>
      notify(writer.write(chunk), callback),
    final: (/** @type {Callback} */ callback) => notify(writer.close(), callback),
    destroy: (/** @type {unknown} */ error, /** @type {Callback} */ callback) =>
      error ? notify(writer.abort(error), () => callback(error)) : callback(),
  });
}

onLibraryLoad(PACKAGE, (stream) => {
  const { Readable, Writable } = stream;
  Readable.fromWeb = (/** @type {unknown} */ webStream, /** @type {object} */ options) => {
    if (!isReadableStream(webStream)) throw new TypeError("Readable.fromWeb takes a ReadableStream");
    return Readable.from(webStream, { objectMode: false, ...options });
  };
  Readable.toWeb = (/** @type {unknown} */ readable) => getWebStreams().ReadableStream.from(readable);
  Writable.fromWeb = convertWritableFromWeb;
  Writable.toWeb = convertWritableToWeb;
  defineBuiltIn("stream", stream.Stream);
  defineBuiltIn("stream/promises", stream.promises);
});

/** @param {AsyncIterable<unknown>} stream */
const blob = async (stream) => new Blob(await Array.fromAsync(stream));

export const consumers = {
  blob,
  arrayBuffer: async (/** @type {AsyncIterable<unknown>} */ stream) => (await blob(stream)).arrayBuffer(),
  buffer: async (/** @type {AsyncIterable<unknown>} */ stream) => asBuffer(await (await blob(stream)).bytes()),
  text: async (/** @type {AsyncIterable<unknown>} */ stream) => (await blob(stream)).text(),
  json: async (/** @type {AsyncIterable<unknown>} */ stream) => JSON.parse(await (await blob(stream)).text()),
};
