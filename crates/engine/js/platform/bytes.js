// Bytes and text, in each of Node's encodings.
import natives from "onemcp:platform";

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

/** @type {Record<string, string>} */
const ALIASES = { "utf-8": "utf8", binary: "latin1", "utf-16le": "utf16le", ucs2: "utf16le", "ucs-2": "utf16le" };

/** Sets a Node error code on `error`. @template {Error} E @param {E} error @param {string} code */
export const withErrorCode = (error, code) => Object.assign(error, { code });

/** @param {unknown} value @returns {value is ArrayBuffer | ArrayBufferView} */
export const isBinary = (value) => value instanceof ArrayBuffer || ArrayBuffer.isView(value);

/** Returns a view of `source` without copying. @param {unknown} source @returns {Bytes} */
export function toBytes(source) {
  const isView = ArrayBuffer.isView(source);
  if (isView || source instanceof ArrayBuffer || source instanceof SharedArrayBuffer) {
    const buffer = /** @type {ArrayBuffer} */ (isView ? source.buffer : source);
    // A detached buffer has no bytes, and cannot have a view.
    return buffer.byteLength === 0
      ? new Uint8Array()
      : new Uint8Array(buffer, isView ? source.byteOffset : 0, source.byteLength);
  }
  throw withErrorCode(
    new TypeError(`Expected an ArrayBuffer, Buffer or typed array, not ${source === null ? "null" : typeof source}`),
    "ERR_INVALID_ARG_TYPE",
  );
}

/** @param {Uint8Array[]} chunks */
export function concatenate(chunks) {
  const result = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0));
  let index = 0;
  for (const chunk of chunks) {
    result.set(chunk, index);
    index += chunk.length;
  }
  return result;
}

/** @param {Uint8Array | Uint16Array} units */
function fromCodeUnits(units) {
  let text = "";
  for (let index = 0; index < units.length; index += 8192)
    text += Reflect.apply(String.fromCharCode, null, units.subarray(index, index + 8192));
  return text;
}

/** @template {Uint8Array | Uint16Array} T @param {T} units @param {string} text */
function toCodeUnits(units, text) {
  for (let index = 0; index < text.length; index++) units[index] = text.charCodeAt(index);
  return units;
}

/** Node takes either alphabet, skips other characters and stops at padding. @param {string} text */
function fromBase64(text) {
  const clean = text
    .split("=", 1)[0]
    .replaceAll("-", "+")
    .replaceAll("_", "/")
    .replace(/[^A-Za-z0-9+/]+/g, "");
  return Uint8Array.fromBase64(clean.length % 4 === 1 ? clean.slice(0, -1) : clean);
}

const fromLatin1 = (/** @type {string} */ text) => toCodeUnits(new Uint8Array(text.length), text);

/** @type {Record<string, { encode(text: string): Bytes, decode(bytes: Uint8Array): string }>} */
const CODECS = {
  utf8: { encode: natives.encodeUtf8, decode: (bytes) => natives.decodeUtf8(bytes, false) },
  latin1: { encode: fromLatin1, decode: fromCodeUnits },
  ascii: { encode: fromLatin1, decode: (bytes) => fromCodeUnits(bytes.map((byte) => byte & 0x7f)) },
  base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
  base64url: { encode: fromBase64, decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
  hex: {
    encode: (text) => Uint8Array.fromHex(text.slice(0, text.search(/[^\da-f]|$/i) & ~1)),
    decode: (bytes) => bytes.toHex(),
  },
  utf16le: {
    encode: (text) => new Uint8Array(toCodeUnits(new Uint16Array(text.length), text).buffer),
    decode: (bytes) => fromCodeUnits(new Uint16Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 1)),
  },
};

/** Returns the canonical name of `encoding`, if it is supported. @param {unknown} encoding */
export function normalizeEncoding(encoding) {
  const lower = String(encoding).toLowerCase();
  const name = ALIASES[lower] ?? lower;
  return Object.hasOwn(CODECS, name) ? name : undefined;
}

/** @param {unknown} [encoding] */
export function getCodec(encoding) {
  const name = encoding ? normalizeEncoding(encoding) : "utf8";
  if (!name) throw withErrorCode(new TypeError(`Unknown encoding: ${encoding}`), "ERR_UNKNOWN_ENCODING");
  return CODECS[name];
}

/** Counts the trailing bytes that form an incomplete character. @param {Uint8Array} bytes @param {string} name */
export function countIncompleteBytes(bytes, name) {
  const { length } = bytes;
  if (name.startsWith("base64")) return length % 3;
  if (name === "utf16le") return (length % 2) + ((bytes[(length & ~1) - 1] & 0xfc) === 0xd8 ? 2 : 0);
  for (let distance = 1; name === "utf8" && distance <= Math.min(3, length); distance++) {
    const leadingOnes = Math.clz32(~bytes[length - distance] << 24);
    if (leadingOnes !== 1) return leadingOnes > distance && leadingOnes <= 4 ? distance : 0;
  }
  return 0;
}
