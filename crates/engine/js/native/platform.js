// The module `onemcp:platform` on a browser's own engine.
import { browser } from "./browser.js";
import { createCsvParser } from "./csv.js";
import { collator, localeRow, pluralCategory, zoneName, zoneOffset } from "./intl.js";

/** In the order of `platform/web/url.js`. */
const URL_COMPONENTS = "href protocol username password host hostname port pathname search hash origin".split(" ");

const encoder = new browser.TextEncoder();
const [lenientDecoder, strictDecoder] = [false, true].map(
  (fatal) => new browser.TextDecoder("utf-8", { fatal, ignoreBOM: true }),
);

/** Returns `undefined` if `compute` throws. @param {() => any} compute */
function tryCompute(compute) {
  try {
    return compute();
  } catch {
    return undefined;
  }
}

/** @param {any} url */
const listComponents = (url) => URL_COMPONENTS.map((name) => url[name]);

/** @type {typeof import("onemcp:platform").default} */
const natives = {
  encodeUtf8: (text) => encoder.encode(text),
  decodeUtf8: (bytes, isStrict) =>
    isStrict ? tryCompute(() => strictDecoder.decode(bytes)) : lenientDecoder.decode(bytes),
  getEncodingName: (label) => tryCompute(() => new browser.TextDecoder(label).encoding),
  createDecoder(name, fatal, ignoreBOM) {
    const decoder = new browser.TextDecoder(name, { fatal, ignoreBOM });
    return (chunk, isLast) => tryCompute(() => decoder.decode(chunk, { stream: !isLast }));
  },
  createDeflateCodec(format, level) {
    const codec = new wasm_bindgen.DeflateCodec(format, level);
    return (input, flush) => ({
      output: codec.step(input, flush),
      readLength: codec.readLength,
      isEnded: codec.isEnded,
      isFull: codec.isFull,
    });
  },
  crc32: wasm_bindgen.updateCrc32,
  createCsvParser,
  parseUrl: (input, base) => tryCompute(() => listComponents(new browser.URL(input, base))),
  changeUrl: (href, component, value) =>
    tryCompute(() => listComponents(Object.assign(new browser.URL(href), { [component]: value }))),
  digest: wasm_bindgen.computeDigest,
  localeRow,
  collator,
  pluralCategory,
  zoneName,
  zoneOffset,
  // JavaScript can see inside neither.
  promiseState: () => ({ state: "unknown", value: undefined }),
  proxyTarget: () => undefined,
};

export default natives;
