// FormData, and its multipart encoding.
import { randomBytes } from "../../host.js";
import { getCodec } from "../bytes.js";
import { defineClassTag } from "../inspect.js";
import { Blob, File, getBlobBytes } from "./blob.js";
import { EntryList, TO_VALUE } from "./entry-list.js";

export class FormData extends EntryList {
  /** @param {unknown} value @param {unknown} [filename] */
  [TO_VALUE](value, filename) {
    if (!(value instanceof Blob)) {
      if (filename !== undefined) throw new TypeError("A value with a filename must be a Blob, as in new Blob([data])");
      return super[TO_VALUE](value);
    }
    if (value instanceof File && filename === undefined) return value;
    return new File([value], `${filename ?? "blob"}`, { type: value.type });
  }
}

defineClassTag(FormData, (form) =>
  Object.fromEntries(
    form.keys().map((name) => [name, form.getAll(name).length > 1 ? form.getAll(name) : form.get(name)]),
  ),
);

const normalizeNewlines = (/** @type {string} */ text) => text.replace(/\r\n?|\n/g, "\r\n");
const quoteField = (/** @type {string} */ text) => `"${text.replace(/["\r\n]/g, encodeURIComponent)}"`;

/** @param {FormData} form */
export function toMultipart(form) {
  const boundary = `----formdata-${randomBytes(12).toHex()}`;
  const parts = [...form].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quoteField(normalizeNewlines(name))}`;
    if (typeof value === "string") return [`${head}\r\n\r\n${normalizeNewlines(value)}\r\n`];
    return [
      `${head}; filename=${quoteField(value.name)}\r\nContent-Type: ${value.type || "application/octet-stream"}\r\n\r\n`,
      value,
      "\r\n",
    ];
  });
  return {
    bytes: getBlobBytes(new Blob([...parts, `--${boundary}--\r\n`])),
    type: `multipart/form-data; boundary=${boundary}`,
  };
}

/** @param {Uint8Array} bytes @param {string} boundary */
export function fromMultipart(bytes, boundary) {
  const [latin1, utf8] = [getCodec("latin1"), getCodec("utf8")];
  const form = new FormData();
  for (const part of `\r\n${latin1.decode(bytes)}`.split(`\r\n--${boundary}`).slice(1, -1)) {
    const end = part.indexOf("\r\n\r\n");
    const head = utf8.decode(latin1.encode(part.slice(0, end)));
    const body = latin1.encode(part.slice(end + 4));
    const [name, filename] = [/; name="(.*?)"/, /; filename="(.*?)"/].map((field) =>
      field.exec(head)?.[1].replace(/%(22|0D|0A)/g, decodeURIComponent),
    );
    if (end < 0 || name === undefined) throw new TypeError("Failed to parse body as FormData.");
    const type = /^content-type: *(.*)/im.exec(head)?.[1] ?? "text/plain";
    form.append(name, filename === undefined ? utf8.decode(body) : new File([body], filename, { type }));
  }
  return form;
}
