// FileReader.
import { setTimeout } from "../../timers.js";
import { getCodec } from "../bytes.js";
import { defineClassTag } from "../inspect.js";
import { Blob, getBlobBytes } from "./blob.js";
import { TextDecoder, findMarkedEncoding } from "./encoding.js";
import { Event, EventTarget } from "./events.js";

/** @import { Bytes } from "../bytes.js" */

const STATES = { EMPTY: 0, LOADING: 1, DONE: 2 };

export class FileReader extends EventTarget {
  readyState = STATES.EMPTY;
  /** @type {string | ArrayBuffer | null} */
  result = null;
  error = null;
  /** Identifies the read in progress. @type {object | undefined} */
  #currentRead;

  /** @param {string} type @param {number} total */
  #dispatch(type, total = 0) {
    const event = Object.assign(new Event(type), { lengthComputable: true, loaded: total, total });
    const callHandler = () => Reflect.get(Object(this), `on${type}`)?.call(this, event);
    this.addEventListener(type, callHandler, { once: true });
    this.dispatchEvent(event);
  }

  /** @param {unknown} blob @param {(bytes: Bytes, type: string) => string | ArrayBuffer} convert */
  #read(blob, convert) {
    if (!(blob instanceof Blob)) throw new TypeError("A FileReader reads a Blob");
    if (this.readyState === STATES.LOADING) throw new DOMException("A read is in progress", "InvalidStateError");
    const read = (this.#currentRead = {});
    [this.readyState, this.result] = [STATES.LOADING, null];
    setTimeout(() => {
      for (const type of ["loadstart", "progress"]) if (this.#currentRead === read) this.#dispatch(type, blob.size);
      if (this.#currentRead !== read) return;
      [this.readyState, this.result] = [STATES.DONE, convert(getBlobBytes(blob), blob.type)];
      this.#dispatch("load", blob.size);
      if (this.#currentRead === read) this.#dispatch("loadend", blob.size);
    }, 0);
  }

  /** @param {unknown} blob */
  readAsArrayBuffer(blob) {
    this.#read(blob, (bytes) => bytes.slice().buffer);
  }

  /** @param {unknown} blob */
  readAsBinaryString(blob) {
    this.#read(blob, (bytes) => getCodec("latin1").decode(bytes));
  }

  /** @param {unknown} blob */
  readAsDataURL(blob) {
    this.#read(blob, (bytes, type) => `data:${type || "application/octet-stream"};base64,${bytes.toBase64()}`);
  }

  /** @param {unknown} blob @param {string} [encoding] */
  readAsText(blob, encoding) {
    this.#read(blob, (bytes, type) => {
      const label = findMarkedEncoding(bytes) ?? encoding ?? /;\s*charset="?([^";]+)/.exec(type)?.[1];
      return new TextDecoder(label).decode(bytes);
    });
  }

  abort() {
    this.result = null;
    if (this.readyState !== STATES.LOADING) return;
    [this.readyState, this.#currentRead] = [STATES.DONE, undefined];
    for (const type of ["abort", "loadend"]) this.#dispatch(type);
  }
}

Object.assign(FileReader, STATES);
Object.assign(FileReader.prototype, STATES);
defineClassTag(FileReader);
