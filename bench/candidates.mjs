// The systems under test. `start(project)` returns `{run(workload, n), clients?}`: `run` resolves to the script's
// result, and `clients(count)` returns a `run` for each of `count` clients.
import { spawn } from "node:child_process";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { BIN, ROOT } from "../tests/harness/relay.mjs";
import { Timed, appendNonce } from "./measure.mjs";
import { CONFIG, UPSTREAM, connect, startHttpUpstream, serve } from "./setup.mjs";

const PEERS = join(ROOT, "target/peers");
const AsyncFunction = (async () => {}).constructor;
const createConcurrently = (count, create) => Promise.all(Array.from({ length: count }, (_, index) => create(index)));

/** Wraps the upstream's tools as functions that return their reply's text. */
function wrapTextTools(client) {
  const tool = (name) => [name, async (input) => (await client.callTool({ name, arguments: input })).content[0].text];
  return Object.fromEntries(["add", "wait", "rows"].map(tool));
}

const withJsonParsing = (tools) =>
  Object.fromEntries(
    Object.entries(tools).map(([name, call]) => [name, async (input) => JSON.parse(await call(input))]),
  );

/** The transport's floor, with no sandbox and no relay. One call stands in for the empty script. */
function createFloorRunner(client) {
  const up = withJsonParsing(wrapTextTools(client));
  return async ({ js }, n) =>
    js.includes("up.") ? new AsyncFunction("up", appendNonce(js, n))(up) : [1, (await up.add({ a: n, b: 0 })).sum];
}

const createRunner =
  (agent, runtime = "backend") =>
  async ({ js }, n) =>
    JSON.parse(await agent.runOrThrow(appendNonce(js, n), { runtime }));

const startStdio = (options) => async (project) => ({ run: createRunner(await project.connectStdio(options)) });

const startHttp = (options) => async (project) => {
  const relay = await serve(project);
  const client = async (index) => createRunner(await relay.connectAgent({ session: `client-${index}`, ...options }));
  return { run: await client(0), clients: (count) => createConcurrently(count, client) };
};

/** MCP over `node:http`. The official client's `fetch` takes more CPU than the relay does. */
async function startRawHttp(project) {
  const [relay, agent] = [await serve(project), new Agent({ keepAlive: true })];
  project.defer(() => agent.destroy());
  const client = async (index) => {
    const { transport } = await relay.connectAgent({ session: `client-${index}` });
    const headers = {
      authorization: `Bearer ${relay.token}`,
      "content-type": "application/json",
      "mcp-session-id": transport.sessionId,
    };
    const target = {
      host: "127.0.0.1",
      port: relay.port,
      path: `/session/client-${index}/mcp`,
      method: "POST",
      agent,
      headers,
    };
    return async ({ js }, n) => {
      const body = JSON.stringify({
        jsonrpc: "2.0",
        id: n,
        method: "tools/call",
        params: { name: "run_js", arguments: { code: appendNonce(js, n) } },
      });
      const response = await new Promise((resolve, reject) => request(target, resolve).on("error", reject).end(body));
      return JSON.parse((await json(response)).result.content[0].text);
    };
  };
  return { run: await client(0), clients: (count) => createConcurrently(count, client) };
}

/** Starts the AI SDK package with `tools` as the app's tools. */
export async function startSdk(project, tools = {}) {
  const { convertTo1MCP } = await import("../packages/ai-sdk/dist/index.js");
  process.env.ONEMCP_HOME = project.home;
  const { client, cleanup } = await convertTo1MCP(tools, { ...CONFIG, binary: BIN });
  project.defer(cleanup);
  const call = (code) => client.callTool({ name: "run_js", arguments: { code } });
  return { run: async ({ js }, n) => JSON.parse((await call(appendNonce(js, n))).content[0].text) };
}

async function startBrowser(project) {
  const { Browser } = await import("../tests/harness/browser.mjs");
  const [relay, chromium] = await Promise.all([serve(project), Browser.launch("uninstrumentedChromium", project)]);
  return { run: createRunner((await chromium.openVisitorTab(relay)).agent, "browser") };
}

/** Adapts a library in `peers/`, and passes it the upstream in each form that any of them takes. */
const startLibraryPeer = (file) => async (project) => {
  const client = await connect(UPSTREAM);
  project.defer(() => client.close());
  const { start } = await import(join(PEERS, file));
  const tools = wrapTextTools(client);
  const run = await start({
    server: UPSTREAM,
    texts: tools,
    tools: withJsonParsing(tools),
    defer: (close) => project.defer(close),
  });
  return { run: ({ js }, n) => run(appendNonce(js, n)) };
};

/** A peer in another language. It reads `{id, source}` lines, times each itself, and writes `{id, ms, result}`. */
const startProcessPeer = (command, args, source) => async (project) => {
  const child = spawn(join(PEERS, command), args, { cwd: PEERS, stdio: ["pipe", "pipe", "inherit"] });
  project.defer(() => child.stdin.end());
  const waiting = new Map();
  createInterface({ input: child.stdout }).on("line", (line) => {
    const { id, ms, result } = JSON.parse(line);
    waiting.get(id)(new Timed(result, ms));
    waiting.delete(id);
  });
  const send = (workload, id) => child.stdin.write(`${JSON.stringify({ id, source: source(workload, id) })}\n`);
  return { run: (workload, n) => new Promise((resolve) => (waiting.set(n, resolve), send(workload, n))) };
};

/** `kind` is floor, 1mcp, product or engine. `tables` lists its tables: calls, rate and compute. */
export const candidates = {
  "floor, stdio": {
    kind: "floor",
    tables: "calls rate",
    async start(project) {
      const client = await connect(UPSTREAM);
      project.defer(() => client.close());
      return { run: createFloorRunner(client) };
    },
  },
  "floor, HTTP": {
    kind: "floor",
    tables: "calls rate",
    start: async (project) => ({
      run: createFloorRunner((await project.connectHttp(await startHttpUpstream(project))).client),
    }),
  },
  "1mcp, stdio": { kind: "1mcp", tables: "calls rate compute", start: startStdio() },
  "1mcp, stdio, 2026-07-28 client": { kind: "1mcp", tables: "calls rate", start: startStdio({ modern: true }) },
  "1mcp, HTTP": { kind: "1mcp", tables: "calls rate", start: startHttp() },
  "1mcp, HTTP, 2026-07-28 client": { kind: "1mcp", tables: "calls rate", start: startHttp({ modern: true }) },
  "1mcp, HTTP, `node:http` client": { kind: "1mcp", tables: "calls rate", start: startRawHttp },
  "1mcp, AI SDK package": { kind: "1mcp", tables: "calls rate", start: startSdk },
  "1mcp, Chromium": { kind: "1mcp", tables: "calls compute", start: startBrowser },
  "`1mcp run`, a process each": {
    kind: "1mcp",
    tables: "calls",
    start: (project) => ({
      run: async ({ js }, n) => JSON.parse((await project.runCli(["run", "-e", appendNonce(js, n)])).stdout),
    }),
  },
  FastMCP: {
    kind: "product",
    tables: "calls rate",
    start: startProcessPeer(
      "venv/bin/python",
      ["fastmcp_peer.py", UPSTREAM.command, ...UPSTREAM.args],
      ({ python }, n) => `${python}\nreturn [result, ${n}]`,
    ),
  },
  UTCP: { kind: "product", tables: "calls rate compute", start: startLibraryPeer("utcp.mjs") },
  "AI SDK code mode": { kind: "product", tables: "calls rate compute", start: startLibraryPeer("ai-sdk.mjs") },
  "Cloudflare codemode": { kind: "product", tables: "calls rate compute", start: startLibraryPeer("cloudflare.mjs") },
  "quickjs-emscripten": { kind: "engine", tables: "calls rate compute", start: startLibraryPeer("quickjs.mjs") },
  "isolated-vm (V8)": { kind: "engine", tables: "calls rate compute", start: startLibraryPeer("isolated-vm.mjs") },
  "native rquickjs": {
    kind: "engine",
    tables: "compute",
    start: startProcessPeer("rquickjs/target/release/native", [], ({ js }, n) => `(() => { ${appendNonce(js, n)} })()`),
  },
};
