// The script API, evaluated once before the snapshot. `src/machine.rs` calls the exports by name.

import natives from "onemcp:engine";
import { defineGlobals, sendRequest } from "./host.js";
import { definePackage, importModule, require } from "./modules.js";
import "./timer-modules.js";
import "./process.js";
import "./platform/index.js";
import "./files/index.js";

export { reportUncaught } from "./errors.js";
export { rejectRequest } from "./host.js";
export { toBigInt } from "./json.js";
export { generateModuleSource } from "./modules.js";
export { setTimeZone } from "./platform/local-date.js";
export { enableDataResult } from "./result.js";
export { deliverAnswer, handleIdle, startRun, trackRejection } from "./run.js";
export { grantServer } from "./tools.js";

// QuickJS's own generator would be frozen in the snapshot.
Math.random = natives.random;

const file = (/** @type {Uint8Array} */ request) => sendRequest(() => natives.encodedFile(request));

defineGlobals({ require, global: globalThis, __onemcp: { define: definePackage, import: importModule, file } });
