// Performs one request of the `read`, `write` or `search` tool on /local. `relay/src/mcp/file_access.rs` sends it.

/** @type {any} */
const { fs, stdin, __onemcp: engine } = globalThis;
const NEWLINE = 10;

/**
 * Returns the position after `count` line breaks in `bytes`, and how many of them are missing.
 * @param {Uint8Array} bytes
 * @param {number} count
 */
function skipLines(bytes, count) {
  let position = 0;
  for (; count > 0; count--) {
    position = Uint8Array.prototype.indexOf.call(bytes, NEWLINE, position) + 1;
    if (position === 0) return [bytes.length, count];
  }
  return [position, 0];
}

/** @param {{path: string, offset: number, limit: number | null, maxBytes: number}} input */
async function readFromLine({ path, offset, limit, maxBytes }) {
  let start = 0;
  for await (const chunk of offset > 0 ? fs.chunks(path) : []) {
    const [position, remainingCount] = skipLines(chunk, offset);
    [start, offset] = [start + position, remainingCount];
    if (offset === 0) break;
  }
  const bytes = await fs.read(path, { encoding: "bytes", position: start, length: maxBytes });
  return [(await fs.stat(path)).size, start, bytes.subarray(0, skipLines(bytes, limit ?? Infinity)[0]).toBase64()];
}

export default async function handleInput() {
  const input = JSON.parse(stdin);
  try {
    const answer = input.request ? engine.file(Uint8Array.fromBase64(input.request)) : readFromLine(input);
    return { value: (await answer) ?? null };
  } catch (error) {
    const { message, code } = /** @type {Error & {code?: string}} */ (error);
    return { error: { message, code } };
  }
}
