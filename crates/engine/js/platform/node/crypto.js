// node:crypto: hashes, HMACs and random values.
import natives from "onemcp:platform";
import { randomBytes } from "../../host.js";
import { toBytes, getCodec, withErrorCode, concatenate } from "../bytes.js";
import { crypto as webcrypto, areBytesEqual } from "../web/crypto.js";
import { asBuffer } from "./buffer.js";

const HASHES = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
const RANDOM_RANGE = 2 ** 48;

/** A secret key. There are no other kinds. */
class KeyObject {
  type = "secret";
  #bytes;

  /** @param {import("../bytes.js").Bytes} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
    this.symmetricKeySize = bytes.length;
  }

  export() {
    return asBuffer(this.#bytes.slice());
  }
}

/** @param {unknown} data @param {string} [encoding] */
function toInputBytes(data, encoding) {
  if (data instanceof KeyObject) return data.export();
  return typeof data === "string" ? getCodec(encoding).encode(data) : toBytes(data).slice();
}

function rejectKeyPair() {
  throw new Error("Key pairs are not available in the sandbox. It has hashes, HMACs and secret keys.");
}

class Hash {
  #algorithm;
  #key;
  /** @type {Uint8Array[] | undefined} */
  #chunks = [];

  /** @param {string} algorithm @param {Uint8Array} [key] */
  constructor(algorithm, key) {
    this.#algorithm = `${algorithm}`.toLowerCase().replace(/^rsa-|-/g, "");
    this.#key = key;
    if (!HASHES.includes(this.#algorithm))
      throw new Error(`Digest method not supported: ${algorithm}. Use ${HASHES.join(", ")}.`);
  }

  #getChunks() {
    if (!this.#chunks) throw withErrorCode(new Error("Digest already called"), "ERR_CRYPTO_HASH_FINALIZED");
    return this.#chunks;
  }

  /** @param {unknown} data @param {string} [encoding] */
  update(data, encoding) {
    this.#getChunks().push(toInputBytes(data, encoding));
    return this;
  }

  copy() {
    return new Hash(this.#algorithm, this.#key).update(concatenate(this.#getChunks()));
  }

  /** @param {string} [encoding] */
  digest(encoding) {
    const digest = asBuffer(toBytes(natives.digest(this.#algorithm, concatenate(this.#getChunks()), this.#key)));
    this.#chunks = undefined;
    return encoding && encoding !== "buffer" ? digest.toString(encoding) : digest;
  }
}

/** @param {number} min @param {number} [max] @returns {number} */
function randomInt(min, max) {
  if (max === undefined) return randomInt(0, min);
  const span = max - min;
  if (!Number.isSafeInteger(min) || !Number.isSafeInteger(max) || span <= 0 || span >= RANDOM_RANGE) {
    throw withErrorCode(
      new RangeError("randomInt takes integers with min < max, less than 2 ** 48 apart"),
      "ERR_OUT_OF_RANGE",
    );
  }
  const sample = Number.parseInt(randomBytes(6).toHex(), 16);
  // Drawing again in the uneven tail keeps every result equally likely.
  return sample < RANDOM_RANGE - (RANDOM_RANGE % span) ? min + (sample % span) : randomInt(min, max);
}

export default {
  webcrypto,
  ...webcrypto,
  randomInt,
  KeyObject,
  createSecretKey: (/** @type {unknown} */ key, /** @type {string} */ encoding) =>
    new KeyObject(toInputBytes(key, encoding)),
  createPrivateKey: rejectKeyPair,
  createPublicKey: rejectKeyPair,
  getHashes: () => [...HASHES],
  createHash: (/** @type {string} */ algorithm) => new Hash(algorithm),
  createHmac: (/** @type {string} */ algorithm, /** @type {unknown} */ key) => new Hash(algorithm, toInputBytes(key)),
  /** @param {string} algorithm @param {unknown} data */
  hash: (algorithm, data, encoding = "hex") => new Hash(algorithm).update(data).digest(encoding),
  /** @param {number} size @param {(error: null, bytes: Uint8Array) => void} [callback] */
  randomBytes(size, callback) {
    const bytes = asBuffer(toBytes(randomBytes(size)));
    return callback ? void Promise.resolve().then(() => callback(null, bytes)) : bytes;
  },
  /** @param {unknown} target @param {number} [size] */
  randomFillSync(target, offset = 0, size) {
    const part = toBytes(target).subarray(offset).subarray(0, size);
    part.set(randomBytes(part.length));
    return target;
  },
  /** @param {ArrayBufferView} a @param {ArrayBufferView} b */
  timingSafeEqual(a, b) {
    if (a.byteLength !== b.byteLength)
      throw withErrorCode(
        new RangeError("Input buffers must have the same byte length"),
        "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH",
      );
    return areBytesEqual(toBytes(a), toBytes(b));
  },
};
