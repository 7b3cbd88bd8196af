// Buffer.
import natives from "onemcp:platform";
import {
  toBytes,
  getCodec,
  withErrorCode,
  concatenate,
  normalizeEncoding,
  isBinary,
  countIncompleteBytes,
} from "../bytes.js";
import { formatHexDump } from "../inspect-kinds.js";
import { CUSTOM } from "../inspect.js";

/** @param {Uint8Array} a @param {Uint8Array} b */
function compare(a, b) {
  const shared = Math.min(a.length, b.length);
  for (let index = 0; index < shared; index++) if (a[index] !== b[index]) return Math.sign(a[index] - b[index]);
  return Math.sign(a.length - b.length);
}

/** @param {unknown} value @param {string} [encoding] */
const toPatternBytes = (value, encoding) =>
  typeof value === "string"
    ? getCodec(encoding).encode(value)
    : isBinary(value)
      ? toBytes(value)
      : Uint8Array.of(Number(value));

/** @param {Uint8Array} bytes @param {1 | -1} step @param {unknown} value @param {any} from @param {string} [encoding] */
function findPattern(bytes, step, value, from, encoding) {
  if (typeof from === "string") [from, encoding] = [undefined, from];
  const pattern = toPatternBytes(value, encoding);
  const last = bytes.length - pattern.length;
  const start = from === undefined ? (step > 0 ? 0 : last) : from < 0 ? bytes.length + from : from;
  const skipTo = step > 0 ? Uint8Array.prototype.indexOf : Uint8Array.prototype.lastIndexOf;
  for (let index = step > 0 ? Math.max(start, 0) : Math.min(start, last); index >= 0 && index <= last; index += step) {
    if (pattern.length > 0) index = skipTo.call(bytes, pattern[0], index);
    if (index < 0) break;
    let matched = 0;
    while (matched < pattern.length && bytes[index + matched] === pattern[matched]) matched++;
    if (matched === pattern.length) return index;
  }
  return -1;
}

class Bytes extends Uint8Array {
  /** @param {string} [encoding] */
  toString(encoding, start = 0, end = this.length) {
    return getCodec(encoding).decode(this.subarray(Math.max(start, 0), Math.max(end, 0)));
  }

  toLocaleString() {
    return this.toString();
  }

  toJSON() {
    return { type: "Buffer", data: [...this] };
  }

  /** Unlike a typed array's, this shares its memory. @param {number} [start] @param {number} [end] */
  slice(start, end) {
    return this.subarray(start, end);
  }

  /** @param {Uint8Array} other */
  equals(other) {
    return this.length === other.length && compare(this, other) === 0;
  }

  /** @param {Uint8Array} other @param {(number | undefined)[]} ranges The other's start and end, then this one's. */
  compare(other, ...ranges) {
    return compare(this.subarray(ranges[2], ranges[3]), other.subarray(ranges[0], ranges[1]));
  }

  /** @param {Uint8Array} target */
  copy(target, index = 0, start = 0, end = this.length) {
    const part = this.subarray(start, end).subarray(0, Math.max(target.length - index, 0));
    if (part.length > 0) target.set(part, index);
    return part.length;
  }

  /** @param {string} text @param {any[]} rest An offset, a length and an encoding, each optional. */
  write(text, ...rest) {
    const encoding = typeof rest.at(-1) === "string" ? rest.pop() : undefined;
    const [index = 0, length = Infinity] = rest;
    const name = normalizeEncoding(encoding ?? "utf8");
    const head = getCodec(encoding)
      .encode(text)
      .subarray(0, Math.min(length, this.length - index));
    const cutLength = name === "utf8" ? countIncompleteBytes(head, name) : name === "utf16le" ? head.length % 2 : 0;
    const part = head.subarray(0, head.length - cutLength);
    this.set(part, index);
    return part.length;
  }

  /** @param {unknown} value @param {any[]} rest A start, an end and an encoding, each optional. */
  fill(value, ...rest) {
    const pattern = toPatternBytes(value, typeof rest.at(-1) === "string" ? rest.pop() : undefined);
    const [start = 0, end = this.length] = rest;
    if (pattern.length <= 1) return super.fill(pattern[0] ?? 0, start, end);
    for (let index = start; index < end; index++) this[index] = pattern[(index - start) % pattern.length];
    return this;
  }

  /** @param {unknown} value @param {number | string} [from] @param {string} [encoding] */
  indexOf(value, from, encoding) {
    return findPattern(this, 1, value, from, encoding);
  }

  /** @param {unknown} value @param {number | string} [from] @param {string} [encoding] */
  lastIndexOf(value, from, encoding) {
    return findPattern(this, -1, value, from, encoding);
  }

  /** @param {unknown} value @param {number | string} [from] @param {string} [encoding] */
  includes(value, from, encoding) {
    return findPattern(this, 1, value, from, encoding) >= 0;
  }

  [CUSTOM]() {
    return `<Buffer ${formatHexDump(this, 50)}>`;
  }
}

/** @param {Bytes} bytes @param {number} index @param {number} size */
function createView(bytes, index, size) {
  if (!(index >= 0 && index + size <= bytes.length)) {
    const message = `The value of "offset" is out of range. It must be >= 0 and <= ${bytes.length - size}. Received ${index}`;
    throw withErrorCode(new RangeError(message), "ERR_OUT_OF_RANGE");
  }
  return new DataView(bytes.buffer, bytes.byteOffset + index, size);
}

/** Adds the pair of methods, such as `readUInt16BE` and `writeUInt16BE`, for one of DataView's types. @param {string} type @param {string} order */
function addAccessors(type, order) {
  const bits = Number(/\d+/.exec(type));
  const [get, set] = ["get", "set"].map((verb) => Reflect.get(DataView.prototype, verb + type));
  const [min, exclusiveMax] = type.includes("Uint") ? [0, 2 ** bits] : [-(2 ** (bits - 1)), 2 ** (bits - 1)];
  /** @this {Bytes} */
  function read(index = 0) {
    return get.call(createView(this, index, bits / 8), 0, order === "LE");
  }
  /** @this {Bytes} @param {number} value */
  function write(value, index = 0) {
    if (!type.startsWith("Float") && (value < min || value >= exclusiveMax)) {
      throw withErrorCode(new RangeError(`The value ${value} is out of range for ${type}`), "ERR_OUT_OF_RANGE");
    }
    set.call(createView(this, index, bits / 8), 0, value, order === "LE");
    return index + bits / 8;
  }
  const name = type.replace("Float32", "Float").replace("Float64", "Double") + order;
  for (const alias of [name, name.replace("Uint", "UInt")])
    Object.assign(Bytes.prototype, { [`read${alias}`]: read, [`write${alias}`]: write });
}

for (const type of ["Int8", "Uint8"]) addAccessors(type, "");
for (const type of ["Int16", "Uint16", "Int32", "Uint32", "BigInt64", "BigUint64", "Float32", "Float64"]) {
  for (const order of ["LE", "BE"]) addAccessors(type, order);
}

/** Adds the pair of methods, such as `readUIntBE` and `writeUIntBE`, for integers of one to six bytes. @param {string} type @param {string} order */
function addVariableWidthAccessors(type, order) {
  const wrap = type === "Int" ? BigInt.asIntN : BigInt.asUintN;
  /** @type {(position: number, size: number) => bigint} */
  const getShift = (position, size) => BigInt(8 * (order === "LE" ? position : size - 1 - position));
  /** @this {Bytes} @param {number} index @param {number} size */
  function read(index, size) {
    const view = createView(this, index, size);
    let value = 0n;
    for (let position = 0; position < size; position++)
      value |= BigInt(view.getUint8(position)) << getShift(position, size);
    return Number(wrap(size * 8, value));
  }
  /** @this {Bytes} @param {number} value @param {number} index @param {number} size */
  function write(value, index, size) {
    const [view, integer] = [createView(this, index, size), BigInt(Math.trunc(value))];
    if (wrap(size * 8, integer) !== integer)
      throw withErrorCode(new RangeError(`The value ${value} is out of range for ${size} bytes`), "ERR_OUT_OF_RANGE");
    for (let position = 0; position < size; position++)
      view.setUint8(position, Number((integer >> getShift(position, size)) & 0xffn));
    return index + size;
  }
  Object.assign(Bytes.prototype, { [`read${type}${order}`]: read, [`write${type}${order}`]: write });
}

for (const type of ["Int", "Uint", "UInt"]) for (const order of ["LE", "BE"]) addVariableWidthAccessors(type, order);

for (const size of [2, 4, 8]) {
  /** @this {Bytes} */
  function swap() {
    if (this.length % size !== 0)
      throw withErrorCode(
        new RangeError(`Buffer size must be a multiple of ${size * 8}-bits`),
        "ERR_INVALID_BUFFER_SIZE",
      );
    for (let index = 0; index < this.length; index += size) this.subarray(index, index + size).reverse();
    return this;
  }
  Object.assign(Bytes.prototype, { [`swap${size * 8}`]: swap });
}

export const bufferLimits = { MAX_LENGTH: 2 ** 31 - 1, MAX_STRING_LENGTH: 2 ** 30 - 1 };
export const isUtf8 = (/** @type {unknown} */ data) => natives.decodeUtf8(toBytes(data), true) !== undefined;

/** A Buffer over the same memory. @param {import("../bytes.js").Bytes} bytes */
export const asBuffer = (bytes) => new Bytes(bytes.buffer, bytes.byteOffset, bytes.length);

/** @param {any} value @param {any} [encodingOrOffset] @param {number} [length] @returns {Bytes} */
function from(value, encodingOrOffset, length) {
  if (typeof value === "string") return asBuffer(getCodec(encodingOrOffset).encode(value));
  if (value instanceof ArrayBuffer) return new Bytes(value, encodingOrOffset, length);
  const items = value?.type === "Buffer" ? value.data : value;
  if (typeof items === "object" && typeof items?.length === "number") return new Bytes(items);
  const message = `Buffer.from takes a string, an array or binary data, not ${value === null ? "null" : typeof value}. For an object, use JSON.stringify first.`;
  throw withErrorCode(new TypeError(message), "ERR_INVALID_ARG_TYPE");
}

/** A plain function with enumerable statics, because older packages call it and copy from it. @param {any} value @param {any} [encodingOrOffset] @param {number} [length] */
export function Buffer(value, encodingOrOffset, length) {
  return typeof value === "number" ? new Bytes(value) : from(value, encodingOrOffset, length);
}

/** @param {number} size @param {unknown} [fill] @param {string} [encoding] */
const alloc = (size, fill, encoding) =>
  fill === undefined ? new Bytes(size) : new Bytes(size).fill(toPatternBytes(fill, encoding));

Object.setPrototypeOf(Buffer, Uint8Array);
Object.defineProperty(Bytes.prototype, "constructor", { value: Buffer });
Object.assign(Buffer, {
  prototype: Bytes.prototype,
  from,
  alloc,
  allocUnsafe: alloc,
  allocUnsafeSlow: alloc,
  compare,
  isBuffer: (/** @type {unknown} */ value) => value instanceof Bytes,
  isEncoding: (/** @type {unknown} */ name) => normalizeEncoding(name) !== undefined,
  /** @param {unknown} value @param {string} [encoding] */
  byteLength: (value, encoding) =>
    (typeof value === "string" ? getCodec(encoding).encode(value) : toBytes(value)).length,
  /** @param {unknown[]} list @param {number} [length] */
  concat(list, length) {
    const joined = concatenate(list.map(toBytes));
    return new Bytes(length === undefined ? joined.buffer : joined.buffer.transfer(length));
  },
});
