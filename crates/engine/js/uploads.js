// Encodes the files in a call's `body` argument, which JSON would send as empty objects.

/** @type {any} */
const web = globalThis;

/** @param {any} value */
const getTag = (value) => value?.[Symbol.toStringTag];
/** @param {unknown} value */
const isBlob = (value) => getTag(value) === "Blob" || getTag(value) === "File";

/**
 * Returns true if `args.body` is a Blob or a FormData, or has a Blob as a field.
 * @param {any} args
 */
export function hasBlobs(args) {
  const body = args?.body;
  if (typeof body !== "object" || body === null || Array.isArray(body) || ArrayBuffer.isView(body)) return false;
  /** @param {unknown} field */
  const isFileField = (field) => isBlob(Array.isArray(field) ? field[0] : field);
  return isBlob(body) || getTag(body) === "FormData" || Object.values(body).some(isFileField);
}

/** @type {(value: any) => Promise<unknown>} */
async function encodeField(value) {
  if (Array.isArray(value)) return Promise.all(value.map(encodeField));
  if (!isBlob(value)) return value;
  return { name: value.name, type: value.type, base64: web.Buffer.from(await value.arrayBuffer()).toString("base64") };
}

/** @param {any} args Arguments for which `hasBlobs` is true. */
export async function encodeBlobs({ body, ...others }) {
  if (isBlob(body)) return { ...others, body: await encodeField(body) };
  /** @type {Record<string, unknown>} */
  const fields = {};
  const isFormData = getTag(body) === "FormData";
  for (const name of isFormData ? body.keys() : Object.keys(body)) {
    const values = isFormData ? body.getAll(name) : [body[name]];
    fields[name] = await encodeField(values.length === 1 ? values[0] : values);
  }
  return { ...others, body: fields };
}
