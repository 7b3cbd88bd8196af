// node:readline, for reading the lines of a stream. There is no terminal to prompt on.
import EventEmitter from "./events.js";
import { StringDecoder } from "./string-decoder.js";

/** @param {AsyncIterable<unknown>} input */
async function* splitLines(input) {
  const decoder = new StringDecoder();
  let partial = "";
  for await (const chunk of input) {
    // A final `\r` stays in the partial line, because the next chunk may start with `\n`.
    const lines = (partial + decoder.write(chunk)).split(/\r\n|\n|\r(?!$)/);
    partial = lines.pop() ?? "";
    yield* lines;
  }
  partial += decoder.end();
  if (partial) yield partial.replace(/\r$/, "");
}

/** @param {any} options The input stream, or an object with it as `input`. */
function createInterface(options) {
  const lines = splitLines(options.input ?? options);
  /** @type {any} */
  const reader = Object.create(EventEmitter.prototype);
  let isStarted = false;
  async function* emitLines() {
    isStarted = true;
    for await (const line of lines) {
      reader.emit("line", line);
      yield line;
    }
    reader.emit("close");
  }
  async function drain() {
    if (isStarted) return;
    const iterator = emitLines();
    while (!(await iterator.next()).done);
  }
  reader.on("newListener", (/** @type {string} */ name) => {
    if (name === "line")
      Promise.resolve()
        .then(drain)
        .catch((error) => reader.emit("error", error));
  });
  return Object.assign(reader, { [Symbol.asyncIterator]: emitLines, close: () => void lines.return(undefined) });
}

export default { createInterface };
