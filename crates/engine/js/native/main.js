// Runs one script on a browser's own engine, as `src/machine.rs` does on QuickJS. The first imports must be evaluated
// before the script API.
import { browser } from "./browser.js";
import { clock } from "./clock.js";
import { hasPendingRequests } from "../host.js";
import * as hooks from "../index.js";
import { trackRejections, waitForNextTask, waitForRejectionReports } from "./idle.js";
import { localeTable } from "./intl.js";
import { parse } from "./json.js";
import { installLoader, linkModules, pendingFetches, prepareSource } from "./session-modules.js";
import { endStep, finishRun, isFinished, supervisor } from "./supervisor.js";

// oxlint-disable-next-line no-eval -- An indirect call evaluates a script in the global scope.
const evaluate = eval;

/** @param {unknown} thrown */
function fail(thrown) {
  try {
    hooks.reportUncaught(thrown);
  } catch {
    finishRun({ threw: { message: "Error: the script failed, and its error could not be shown", stack: "" } });
  }
}

/** @param {() => void} deliverInput @param {boolean} isLayer */
async function runStep(deliverInput, isLayer = false) {
  try {
    deliverInput();
    do {
      await waitForNextTask();
      while (pendingFetches.size > 0) await Promise.all(pendingFetches).then(waitForNextTask);
      // Rejections count only when no request is pending.
      if (!isLayer && !hasPendingRequests()) await waitForRejectionReports();
    } while (!isLayer && !isFinished() && hooks.handleIdle());
  } catch (error) {
    fail(error);
  }
  endStep(!isLayer);
}

/** @param {any} start */
function startProgram({ program, grants, invocation, seed }) {
  wasm_bindgen.seedRandom(Uint8Array.from(seed), false);
  if (invocation.time_zone) hooks.setTimeZone(invocation.time_zone);
  if (invocation.returns_data) hooks.enableDataResult();
  for (const { server, globals, tools } of grants) hooks.grantServer(server, globals, tools);
  const main = evaluate(prepareSource("script.js", program.main));
  hooks.startRun(main, invocation.args, invocation.env, invocation.stdin, invocation.cwd);
}

/** Invalid JSON is delivered as text. @param {string} text */
function parseAnswer(text) {
  const value = parse(text);
  return value === undefined ? text : value;
}

/** @param {any} input */
function deliverAnswer({ id, answer: { Ok: payload, Err: error }, bytes }) {
  if (error)
    return hooks.rejectRequest(
      id,
      error.name,
      error.message,
      error.code ?? undefined,
      error.details && parseAnswer(error.details),
    );
  if (payload.json !== undefined) return hooks.deliverAnswer(id, parseAnswer(payload.json));
  hooks.deliverAnswer(id, payload.response ? { ...payload.response, body: bytes } : (payload.text ?? bytes));
}

/** See `NativeCommand` in browser-worker/src/engine/native.rs. @type {Record<string, (input: any) => void>} */
const COMMANDS = {
  Begin({ modules, maxOutputBytes, clockOffset }) {
    [supervisor.maxOutputLength, clock.offset] = [maxOutputBytes, clockOffset];
    supervisor.port.postMessage({ Ready: linkModules(modules) }, []);
  },
  Replay: (readings) => void (clock.replayed = readings.toReversed()),
  LayerSeed: (seed) => (wasm_bindgen.seedRandom(Uint8Array.from(seed), true), endStep(false)),
  Layer: (source) => void runStep(() => evaluate(`${source}\n//# sourceURL=packages.js`), true),
  Start: (start) => void runStep(() => startProgram(start)),
  Answer: (input) => void runStep(() => deliverAnswer(input)),
};

/** @param {any} port The supervisor's. @param {ArrayBuffer} locales */
export function serve(port, locales) {
  [supervisor.port, localeTable.bytes] = [port, locales];
  installLoader();
  trackRejections(hooks.trackRejection);
  browser.addEventListener(
    "error",
    (/** @type {any} */ event) =>
      (event.preventDefault(), fail(event.error)),
  );
  // oxlint-disable-next-line prefer-add-event-listener -- `browser.js` has removed that method.
  port.onmessage = (/** @type {{data: object}} */ { data }) => {
    const [[name, input]] = Object.entries(data);
    COMMANDS[name](input);
  };
}
