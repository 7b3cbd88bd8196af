// Starts the real binary in a scratch home and project, and talks to it with the official MCP clients.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as modern from "@modelcontextprotocol/client";
import * as modernStdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema, ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

export const ROOT = resolve(import.meta.dirname, "../..");
export const BIN = resolve(process.env.ONEMCP_BIN ?? join(ROOT, "target/debug/1mcp"));
export const TOKEN = "test-token-0123456789abcdef";

const getPublishedServerPath = (name) => join(ROOT, "node_modules/@modelcontextprotocol", name, "dist/index.js");

/** Entries for a config's `mcps`. */
export const servers = {
  everything: {
    name: "everything",
    command: process.execPath,
    args: [getPublishedServerPath("server-everything"), "stdio"],
  },
  filesystem: (dir) => ({
    name: "filesystem",
    command: process.execPath,
    args: [getPublishedServerPath("server-filesystem"), dir],
  }),
  /** See tests/fixtures/notes-server.mjs. */
  notes: { name: "notes", command: process.execPath, args: [join(ROOT, "tests/fixtures/notes-server.mjs")] },
  /** See tests/fixtures/probe-server.mjs. */
  probe: { name: "probe", command: process.execPath, args: [join(ROOT, "tests/fixtures/probe-server.mjs")] },
};

/** Polls `check` until it returns a truthy value, and returns that value. */
export async function waitUntil(check, description = String(check), timeoutMs = 60_000, intervalMs = 20) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(intervalMs)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${description}`);
}

/** Creates a seeded generator of numbers in [0, 1). */
export const createRandom = (seed) => () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;

/** Returns false for a process that has exited, including a zombie. */
export const isRunning = (pid) => /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)]).stdout);

/** A temporary project directory and `ONEMCP_HOME`. `close` stops everything that was started in it. */
export class Project {
  #cleanups = [];

  /** `config`, if given, is written to 1mcp.config.json and passed with `-c`. */
  constructor(config, { env = {} } = {}) {
    this.root = realpathSync(mkdtempSync(join(tmpdir(), "1mcp-test-")));
    this.dir = join(this.root, "project");
    this.home = join(this.root, "home");
    mkdirSync(this.dir);
    this.env = { ...process.env, HF_HUB_OFFLINE: "1", ONEMCP_HOME: this.home, ONEMCP_TOKEN: TOKEN, ...env };
    this.flags = config ? ["-c", this.write("1mcp.config.json", config)] : [];
  }

  /** Writes text, bytes or an object as JSON, below the project directory. Returns the path. */
  write(name, content) {
    const path = resolve(this.dir, name);
    mkdirSync(dirname(path), { recursive: true });
    const isRaw = typeof content === "string" || content instanceof Uint8Array;
    writeFileSync(path, isRaw ? content : JSON.stringify(content, null, 2));
    return path;
  }

  /** Registers a cleanup function. `close` runs them in reverse order. */
  defer(cleanup) {
    this.#cleanups.push(cleanup);
  }

  /** Starts `1mcp ARGS`. The child's `out` and `err` collect its output; `exited` returns its exit code. */
  spawn(args, { env = {} } = {}) {
    const child = spawn(BIN, [...this.flags, ...args], { cwd: this.dir, env: { ...this.env, ...env } });
    Object.assign(child, { out: "", err: "", exited: once(child, "close").then(([code]) => code) });
    child.stdout.setEncoding("utf8").on("data", (text) => (child.out += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (child.err += text));
    child.stdin.on("error", () => {}); // A command may exit without reading its input.
    this.defer(() => (child.kill(), child.exited));
    return child;
  }

  /** Runs `1mcp ARGS` to completion. */
  async runCli(args, { input = "", env } = {}) {
    const child = this.spawn(args, { env });
    child.stdin.end(input);
    return { code: await child.exited, stdout: child.out, stderr: child.err };
  }

  /** Connects an agent to `1mcp mcp serve`. Options are those of `#connect`, plus `args`. */
  connectStdio({ args = [], ...options } = {}) {
    const server = {
      command: BIN,
      args: [...this.flags, "mcp", "serve", ...args],
      cwd: this.dir,
      env: this.env,
      stderr: "ignore",
    };
    return this.#connect(
      options.modern ? new modernStdio.StdioClientTransport(server) : new StdioClientTransport(server),
      options,
    );
  }

  /** Connects an agent to an MCP endpoint, with `options.token` or else the API token. */
  connectHttp(url, options = {}) {
    const Transport = options.modern ? modern.StreamableHTTPClientTransport : StreamableHTTPClientTransport;
    const requestInit = { headers: { authorization: `Bearer ${options.token ?? TOKEN}` } };
    return this.#connect(new Transport(new URL(url), { requestInit }), options);
  }

  /** `modern` selects revision 2026-07-28. `onElicit(params)` answers elicitation requests in `elicitation` modes. */
  async #connect(transport, { modern: isModern = false, onElicit, elicitation = { form: {} }, roots }) {
    const info = { name: "test", version: "1" };
    const capabilities = { ...(onElicit && { elicitation }), ...(roots && { roots: {} }) };
    const client = isModern
      ? new modern.Client(info, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } })
      : new Client(info, { capabilities });
    if (onElicit)
      client.setRequestHandler(isModern ? "elicitation/create" : ElicitRequestSchema, (request) =>
        onElicit(request.params),
      );
    if (roots) client.setRequestHandler(isModern ? "roots/list" : ListRootsRequestSchema, () => ({ roots }));
    await client.connect(transport);
    this.defer(() => client.close());
    return new Agent(client, transport, isModern);
  }

  /** Starts `1mcp serve`, on a free port unless one is given. With ONEMCP_TEST_CLUSTER set, it starts a cluster. */
  async serve(options) {
    return process.env.ONEMCP_TEST_CLUSTER
      ? (await import("./cluster.mjs")).Cluster.start(this, options)
      : this.serveSingleRelay(options);
  }

  async serveSingleRelay({ args = [], env, port = 0 } = {}) {
    const child = this.spawn(["serve", "--port", String(port), ...args], { env });
    const url = await waitUntil(() => {
      if (child.exitCode !== null) throw new Error(`serve exited with ${child.exitCode}: ${child.err}`);
      return child.out.match(/listening on (http:\S+)[^]*"mcpServers"/)?.[1];
    }, "the relay to listen");
    return new Relay(this, child, url);
  }

  async close() {
    for (const cleanup of this.#cleanups.splice(0).toReversed()) await cleanup();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** Creates a project that is closed when the test `t` ends. */
export function createProject(t, config, options) {
  const project = new Project(config, options);
  t.after(() => project.close());
  return project;
}

/** A running `1mcp serve`. */
export class Relay {
  constructor(project, child, url) {
    Object.assign(this, { project: project, child, url, token: TOKEN, port: Number(new URL(url).port) });
  }

  /** The sign-in link that `serve` printed. */
  get link() {
    return this.child.out.match(/http:\S+#token=\S+/)[0];
  }

  /** Connects an agent to a session's endpoint, or to `/mcp` if `session` is null. */
  connectAgent({ session = "default", ...options } = {}) {
    return this.project.connectHttp(
      session === null ? `${this.url}/mcp` : `${this.url}/session/${session}/mcp`,
      options,
    );
  }

  /** Sends a request with the API token. A `json` option is POSTed. */
  fetch(path, { json, headers, ...init } = {}) {
    const body = json === undefined ? {} : { method: "POST", body: JSON.stringify(json) };
    const requestHeaders = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json", ...headers };
    return fetch(this.url + path, { ...body, ...init, headers: requestHeaders });
  }

  /** Makes an app session: `{sessionId, attachToken, publicKey}`. */
  async createAppSession(json = {}) {
    const response = await this.fetch("/session", { json });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  async stop(signal = "SIGTERM") {
    this.child.kill(signal);
    return this.child.exited;
  }
}

/** An MCP client. Its calls give `{text, isError, meta, content}`; `meta` is `_meta["onemcp/run"]`. */
export class Agent {
  constructor(client, transport, isModern) {
    Object.assign(this, { client, transport, isModern });
  }

  /** `options` are the client's own: `signal`, `onprogress`, `timeout`. */
  async call(name, input, options = {}) {
    const rest = this.isModern ? [] : [undefined];
    const result = await this.client.callTool({ name, arguments: input }, ...rest, { timeout: 180_000, ...options });
    const text = result.content
      .filter((block) => block.type === "text")
      .map((block) => block.text)
      .join("\n");
    return { text, isError: result.isError === true, meta: result["_meta"]?.["onemcp/run"], content: result.content };
  }

  run(code, input = {}, options = {}) {
    return this.call("run_js", { code, ...input }, options);
  }

  /** Runs `code` and returns its text. Throws if the run fails. */
  async runOrThrow(code, input = {}) {
    const result = await this.run(code, input);
    if (result.isError) throw new Error(`the run failed: ${result.text}`);
    return result.text;
  }
}
