// JSON whose large integers keep their digits, as BigInt.

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

export function parseExact(text: string): unknown {
  const convert = (_key: string, value: unknown, context?: { source?: string }): unknown =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "")
      ? BigInt(context?.source ?? 0)
      : value;
  // A reviver makes parsing several times slower.
  return /\d{16}/.test(text) ? JSON.parse(text, convert) : JSON.parse(text);
}

export function stringifyExact(value: unknown): string {
  const convert = (_key: string, part: unknown): unknown => {
    if (typeof part === "bigint") return rawJSON(String(part));
    if (part instanceof Set) return [...part];
    if (part instanceof ArrayBuffer) return [...new Uint8Array(part)];
    if (ArrayBuffer.isView(part) && Symbol.iterator in part) return [...(part as Iterable<unknown>)];
    return part instanceof Map ? Object.fromEntries(part) : part;
  };
  return JSON.stringify(value, convert) ?? "null";
}
