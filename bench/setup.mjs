// Starts the relays, servers and clients that the sections measure.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { BIN, Project } from "../tests/harness/relay.mjs";
import { Timed, measureLatency } from "./measure.mjs";

export const UPSTREAM = { command: process.execPath, args: [join(import.meta.dirname, "upstream.mjs")] };
/** One upstream process serves every session, as it does for the peers. */
export const CONFIG = { mcps: [{ name: "up", ...UPSTREAM, shared: true }], browser: { servers: ["up"] } };

/** Calls `use` with a new project, and closes it afterwards. */
export async function withProject(config, use) {
  const project = new Project({ ...CONFIG, ...config });
  try {
    return await use(project);
  } finally {
    await project.close();
  }
}

/** The official client, connected to a stdio server. */
export async function connect(server) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(new StdioClientTransport(server));
  return client;
}

/** Starts the upstream on HTTP, and returns its URL. */
export async function startHttpUpstream(project) {
  const child = spawn(UPSTREAM.command, [...UPSTREAM.args, "--http"], { stdio: ["ignore", "pipe", "inherit"] });
  project.defer(() => child.kill());
  return String(await once(child.stdout, "data")).trim();
}

/** Discards the relay's log from now on. The harness would otherwise keep it in memory. */
export function discardLog(relay) {
  relay.child.stderr.removeAllListeners("data").resume();
  return relay;
}

export const serve = async (project, options) => discardLog(await project.serveSingleRelay(options));

/** Times a stdio server from its start to the reply to `tools/list`, or to the end of `next(client)`. */
export function measureStartup(server, next) {
  const start = async () => {
    const startTime = performance.now();
    const client = await connect(server);
    const { tools } = await client.listTools();
    await next?.(client);
    const timed = new Timed(tools.length, performance.now() - startTime);
    await client.close();
    return timed;
  };
  return measureLatency(start, (count) => assert.ok(count > 0), { ms: 2000, minCount: 9 });
}

/** The command line of `1mcp mcp serve` in a project. */
export const getStdioCommand = (project) => ({
  command: BIN,
  args: [...project.flags, "mcp", "serve"],
  cwd: project.dir,
  env: project.env,
});

/** Calls `step(index)` for each index below `count`, 32 at a time. */
export async function runConcurrently(count, step) {
  let next = 0;
  const loop = async () => {
    while (next < count) await step(next++);
  };
  await Promise.all(Array.from({ length: 32 }, loop));
}
