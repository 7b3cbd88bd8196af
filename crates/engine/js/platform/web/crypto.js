// Web Crypto: random values from the run's seed, digests and HMAC.
import natives from "onemcp:platform";
import { randomBytes } from "../../host.js";
import { toBytes } from "../bytes.js";

/** @param {string} feature @param {string} alternative */
const createNotSupportedError = (feature, alternative) =>
  new DOMException(`${feature} is not available in this sandbox. ${alternative}`, "NotSupportedError");

/** @param {any} algorithm */
const getAlgorithmName = (algorithm) => `${algorithm?.name ?? algorithm}`.toUpperCase();

/** @param {unknown} algorithm @param {unknown} data @param {Uint8Array} [key] */
function computeDigest(algorithm, data, key) {
  const bits = /^SHA-(1|256|384|512)$/.exec(getAlgorithmName(algorithm))?.[1];
  const digest = natives.digest(`sha${bits}`, toBytes(data), key);
  if (!digest)
    throw createNotSupportedError(
      getAlgorithmName(algorithm),
      "Use SHA-1, SHA-256, SHA-384 or SHA-512; node:crypto also has MD5.",
    );
  return digest;
}

/** @type {WeakMap<object, Uint8Array>} */
const secrets = new WeakMap();

/** @param {unknown} algorithm @param {any} key @param {unknown} data */
function computeHmac(algorithm, key, data) {
  if (getAlgorithmName(algorithm) !== "HMAC" || !secrets.has(key))
    throw createNotSupportedError(getAlgorithmName(algorithm), "Use HMAC, with a key from importKey.");
  return computeDigest(key.algorithm.hash, data, secrets.get(key));
}

/** @param {Uint8Array} a @param {Uint8Array} b */
export const areBytesEqual = (a, b) =>
  a.length === b.length && a.reduce((differs, byte, index) => differs | (byte ^ b[index]), 0) === 0;

const subtle = {
  /** @param {unknown} algorithm @param {unknown} data */
  digest: async (algorithm, data) => computeDigest(algorithm, data).buffer,
  /** @param {string} format @param {unknown} data @param {any} algorithm @param {boolean} extractable @param {string[]} usages */
  async importKey(format, data, algorithm, extractable, usages) {
    if (format !== "raw" || getAlgorithmName(algorithm) !== "HMAC")
      throw createNotSupportedError(`A ${format} ${getAlgorithmName(algorithm)} key`, "Only raw HMAC keys are.");
    const secret = toBytes(data).slice();
    const key = {
      type: "secret",
      extractable,
      algorithm: { name: "HMAC", hash: { name: getAlgorithmName(algorithm.hash) }, length: secret.length * 8 },
      usages,
    };
    secrets.set(key, secret);
    return key;
  },
  /** @param {unknown} algorithm @param {unknown} key @param {unknown} data */
  sign: async (algorithm, key, data) => computeHmac(algorithm, key, data).buffer,
  /** @param {unknown} algorithm @param {unknown} key @param {unknown} signature @param {unknown} data */
  verify: async (algorithm, key, signature, data) =>
    areBytesEqual(computeHmac(algorithm, key, data), toBytes(signature)),
};

export const crypto = {
  subtle,
  /** @template {ArrayBufferView} T @param {T} array */
  getRandomValues(array) {
    if (!/^(Big)?(Int|Uint)/.test(Reflect.get(Object(array), Symbol.toStringTag))) {
      throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
    }
    if (array.byteLength > 65536)
      throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
    toBytes(array).set(randomBytes(array.byteLength));
    return array;
  },
  randomUUID() {
    const bytes = randomBytes(16);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
};
