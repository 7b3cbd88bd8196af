// Sends a step's output and effects to the supervisor. See `NativeReply` in browser-worker/src/engine/native.rs.
import { browser } from "./browser.js";
import { clock } from "./clock.js";

// These match browser-worker/src/engine/printer.rs.
const UNBATCHED_PRINTS = 10_000;
const BATCH_MS = 20;

/** @type {{port: any, maxOutputLength: number}} */
export const supervisor = { port: undefined, maxOutputLength: 0 };
/** @type {object[]} */
let effects = [];
/** @type {ArrayBuffer[]} */
let transfers = [];
/** @type {[number, string][]} */
let output = [];
let [lastId, printCount, printedLength, flushedAt, hasFinished] = [0, 0, 0, 0, false];

export const isFinished = () => hasFinished;

/** @param {object} effect An `Effect` of `onemcp-protocol`, as serde represents it. */
export const emitEffect = (effect) => void effects.push({ Effect: effect });

/** @param {object} request */
export function emitRequest(request) {
  emitEffect({ Request: { id: ++lastId, request } });
  return lastId;
}

/** @param {Uint8Array} request */
export function emitEncodedFileRequest(request) {
  effects.push({ EncodedFile: [++lastId, copyBytes(request)] });
  return lastId;
}

/** Returns bytes for an effect, which the script can no longer change. @param {string | Uint8Array} data */
export function copyBytes(data) {
  const bytes = typeof data === "string" ? new browser.TextEncoder().encode(data) : new Uint8Array(data);
  transfers.push(bytes.buffer);
  return bytes;
}

/** Ends the run at once, because `process.exit` cannot stop the script here. @param {object} outcome */
export function finishRun(outcome) {
  emitEffect({ Finish: outcome });
  endStep(true);
  hasFinished = true;
}

/** @param {boolean} includesEffects Those of a layer are held back until the run starts. */
export function endStep(includesEffects) {
  if (hasFinished) return;
  flushOutput();
  supervisor.port.postMessage(
    { Stepped: [includesEffects ? effects : [], clock.recorded] },
    includesEffects ? transfers : [],
  );
  clock.recorded = [];
  if (includesEffects) [effects, transfers] = [[], []];
}

/** @param {number} stream @param {string} text */
export function print(stream, text) {
  if (hasFinished) return;
  const last = output.at(-1);
  if (last?.[0] === stream) last[1] += text;
  else output.push([stream, `${text}`]);
  printedLength += text.length;
  const isOverLimit = printedLength > supervisor.maxOutputLength;
  if (++printCount <= UNBATCHED_PRINTS || isOverLimit || browser.now() - flushedAt >= BATCH_MS) flushOutput();
  // The supervisor halts the run when it gets this output.
  hasFinished = isOverLimit;
}

function flushOutput() {
  if (output.length > 0) supervisor.port.postMessage({ Printed: output });
  [output, flushedAt] = [[], browser.now()];
}
