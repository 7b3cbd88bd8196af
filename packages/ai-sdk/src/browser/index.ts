// Lets a 1mcp relay run scripts in this tab. The relay also serves these modules, joined, as /client.js, so they
// import only each other, and `crates/assets` lists them.
export { OneMcpError, type ErrorCode } from "../errors.js";
export { RunError, type RunOptions, type RunOutput, type RunResult } from "../run-result.js";
export { executeInWorker } from "./capsules.js";
export { RelayBrowserClient } from "./client.js";
export type { Leftover, LocalFiles } from "./local-files.js";
export type * from "./types.js";
