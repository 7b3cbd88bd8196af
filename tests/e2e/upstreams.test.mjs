// Upstream servers: published ones on every transport, and others that misbehave.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { startFaultyServer, findFreePort, toNodeHandler, listen } from "../fixtures/upstreams/http.mjs";
import { createModernServer } from "../fixtures/upstreams/modern.mjs";
import { installPythonPackages } from "../harness/python.mjs";
import { ROOT, isRunning, createProject, servers, waitUntil } from "../harness/relay.mjs";

const FIXTURES = join(ROOT, "tests/fixtures/upstreams");
const FAULTY_SERVER = join(FIXTURES, "faulty-server.mjs");
const [EVERYTHING] = servers.everything.args;
const KEY = "sk-test-0123456789abcdefghij";
const GIT_SERVER = "mcp-server-git==2026.10.19";

const createFaultyEntry = (args = [], overrides = {}) => ({
  name: "s",
  command: process.execPath,
  args: [FAULTY_SERVER, ...args],
  env: { JOURNAL: "journal", API_KEY: KEY },
  ...overrides,
});

/** Returns the messages that a project's faulty servers have received. */
function readJournal(project, method) {
  const path = join(project.dir, "journal");
  const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line)).filter((entry) => entry.method === method);
}
const findCalls = (project, tool) => readJournal(project, "tools/call").filter(({ params }) => params.name === tool);
const getPid = async (agent, server = "s") => Number(await agent.runOrThrow(`(await ${server}.whoami()).pid`));
const approveAs = (name) => () => ({ action: "accept", content: { name } });

async function startAgent(t, mcps, config = {}, options = {}) {
  const project = createProject(t, { mcps, ...config }, options);
  return { project, agent: await project.connectStdio(options) };
}

async function getFailureText(agent, code) {
  const { isError, text } = await agent.run(code);
  assert.ok(isError, text);
  return text;
}

/** Starts a run, and returns a function that cancels it. */
function startCancellableRun(agent, code) {
  const abort = new AbortController();
  const run = agent.run(code, {}, { signal: abort.signal });
  return () => (abort.abort(), assert.rejects(run));
}

async function startEverything(t, transport, port) {
  const child = spawn(process.execPath, [EVERYTHING, transport], {
    env: { PORT: port },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const stop = () => (child.kill("SIGKILL"), exited);
  t.after(stop);
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  await waitUntil(() => log.includes(`port ${port}`));
  return stop;
}

describe("published servers", () => {
  const entries = {
    stdio: () => servers.everything,
    "Streamable HTTP": async (t, port) => (
      await startEverything(t, "streamableHttp", port),
      { url: `http://127.0.0.1:${port}/mcp` }
    ),
    "HTTP+SSE": async (t, port) => (
      await startEverything(t, "sse", port),
      { type: "sse", url: `http://127.0.0.1:${port}/sse` }
    ),
    "self-hosted": (_, port) => ({
      ...servers.everything,
      args: [EVERYTHING, "streamableHttp"],
      env: { PORT: port },
      url: `http://127.0.0.1:${port}/mcp`,
    }),
  };
  for (const [kind, entry] of Object.entries(entries)) {
    test(`server-everything over ${kind}: results, progress and input`, async (t) => {
      const mcps = [{ ...(await entry(t, await findFreePort())), name: "everything" }];
      const { agent } = await startAgent(t, mcps, {}, { onElicit: approveAs("Ada") });
      assert.equal(await agent.runOrThrow(`await everything.echo({ message: "é\\n😀" })`), "Echo: é\n😀");
      assert.equal(
        await agent.runOrThrow(`typeof (await everything.getStructuredContent({ location: "Chicago" })).humidity`),
        "number",
      );
      assert.match(await agent.runOrThrow("await everything.triggerElicitationRequest()"), /Name: Ada/);
      const progress = [];
      await agent.run(
        "await everything.triggerLongRunningOperation({ duration: 0.3, steps: 3 })",
        {},
        { onprogress: (step) => progress.push(step) },
      );
      assert.ok(progress.length > 0);
    });
  }

  for (const [transport, path] of [
    ["streamableHttp", "mcp"],
    ["sse", "sse"],
  ]) {
    test(`server-everything (${transport}) stops and restarts`, async (t) => {
      const port = await findFreePort();
      const stop = await startEverything(t, transport, port);
      const { agent } = await startAgent(t, [{ name: "s", url: `http://127.0.0.1:${port}/${path}` }]);
      const echo = `await s.echo({ message: "hi" })`;
      await agent.runOrThrow(echo);
      await stop();
      assert.match(await getFailureText(agent, echo), /"s" cannot be reached at http:\/\/127.0.0.1:\d+: /);
      await startEverything(t, transport, port);
      assert.equal(await agent.runOrThrow(echo), "Echo: hi");
    });
  }

  test("a self-hosted server is started again after it dies, and ends with the relay", async (t) => {
    const port = await findFreePort();
    const url = `http://127.0.0.1:${port}/mcp`;
    const args = ["-c", `echo $$ > pid; exec "$0" "$1" streamableHttp`, process.execPath, EVERYTHING];
    const project = createProject(t, { mcps: [{ name: "s", command: "sh", args, env: { PORT: port }, url }] });
    const relay = await project.serve();
    const agent = await relay.connectAgent();
    const pid = async () => (
      await agent.runOrThrow(`await s.echo({ message: "hi" })`),
      Number(readFileSync(join(project.dir, "pid"), "utf8"))
    );
    const first = await pid();
    process.kill(first, "SIGKILL");
    await waitUntil(() => !isRunning(first));
    const second = await pid();
    await relay.stop();
    assert.ok(second !== first && !isRunning(second));
  });

  test("mcp-server-git, in Python", async (t) => {
    const command = join(installPythonPackages(GIT_SERVER), "mcp-server-git");
    const { project, agent } = await startAgent(t, [{ name: "git", command }]);
    execFileSync("git", ["init", "--quiet"], { cwd: project.dir });
    project.write("notes.txt", "hello");
    const script = `const repo_path = ${JSON.stringify(project.dir)};
      await git.gitAdd({ repo_path, files: ["notes.txt"] });
      return git.gitStatus({ repo_path });`;
    assert.match(await agent.runOrThrow(script), /new file:\s+notes\.txt/);
  });
});

describe("revisions", () => {
  test("each with a handshake is supported, and an unknown one is named", async (t) => {
    const revisions = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2023-01-01"];
    const { project, agent } = await startAgent(
      t,
      revisions.map((revision, n) => createFaultyEntry(["--revision", revision], { name: `s${n}` })),
    );
    await agent.runOrThrow("await Promise.all([s0.whoami(), s1.whoami(), s2.whoami(), s3.whoami()])");
    assert.match(await getFailureText(agent, "await s4.whoami()"), /"s4" supports MCP 2023-01-01/);
    assert.deepEqual(readJournal(project, "server/discover"), []);
  });

  const entries = {
    stdio: () => ({ command: process.execPath, args: [join(FIXTURES, "modern.mjs")] }),
    async HTTP(t) {
      const handler = createMcpHandler(() => createModernServer(() => handler.notify.toolsChanged()), {
        legacy: "reject",
      });
      t.after(() => handler.close());
      return { url: `${(await listen(t, toNodeHandler(handler.fetch))).origin}/mcp` };
    },
  };
  for (const [kind, entry] of Object.entries(entries)) {
    test(`2026-07-28 over ${kind}: headers, input, cancellation and changed tools`, async (t) => {
      const { project, agent } = await startAgent(
        t,
        [{ name: "s", ...(await entry(t)) }],
        {},
        { onElicit: approveAs("Ada") },
      );
      assert.equal(await agent.runOrThrow(`(await s.route({ region: " zürich" })).region`), " zürich");
      assert.equal(await agent.runOrThrow("(await s.greet()).content.name"), "Ada");
      assert.equal((await project.runCli(["run", "-e", "(await s.greet()).action"])).stdout.trim(), "decline");

      const cancel = startCancellableRun(agent, "await s.hold()");
      await waitUntil(async () => (await agent.runOrThrow("(await s.state()).waiting")) === "1");
      await cancel();
      await waitUntil(async () => (await agent.runOrThrow("(await s.state()).cancelled")) === "1");

      await agent.runOrThrow("await s.grow()");
      await waitUntil(async () => !(await agent.run("await s.grown()")).isError);
    });
  }
});

describe("a stdio server", () => {
  test("one process serves 100 calls, through log lines and a looping cursor", async (t) => {
    const { project, agent } = await startAgent(t, [
      createFaultyEntry(["--noisy"]),
      createFaultyEntry(["--noisy"], { name: "twin" }),
    ]);
    const pids =
      await agent.runOrThrow(`const all = await Promise.all(Array.from({ length: 100 }, (_, n) => (n % 2 ? s : twin).whoami({ n })));
      return [...new Set(all.map((reply) => reply.pid))];`);
    assert.deepEqual(
      JSON.parse(pids),
      readJournal(project, "start").map(({ pid }) => pid),
    );
    const arrived = findCalls(project, "whoami").map(({ params }) => params.arguments.n);
    assert.deepEqual(
      arrived.toSorted((a, b) => a - b),
      [...Array(100).keys()],
    );
    assert.deepEqual(
      readJournal(project, "tools/list").map(({ params }) => params.cursor),
      [undefined, "2", "4", "6", "8"],
    );
    assert.equal(await agent.runOrThrow("(await s.ask()).action"), "decline");
  });

  test("gets its own env and none of the relay's secrets", async (t) => {
    const { agent } = await startAgent(
      t,
      [createFaultyEntry()],
      {},
      { env: { CLOUD_SECRET: "hidden", LC_TIME: "C", no_proxy: "example.com" } },
    );
    const names = JSON.parse(await agent.runOrThrow("Object.keys((await s.whoami()).env)"));
    for (const name of ["API_KEY", "PATH", "LC_TIME", "no_proxy"]) assert.ok(names.includes(name), name);
    for (const name of ["CLOUD_SECRET", "ONEMCP_TOKEN"]) assert.ok(!names.includes(name), name);
  });

  test("killed during a call: a clear error, no second send, and the next call works", async (t) => {
    const { project, agent } = await startAgent(t, [createFaultyEntry()]);
    const killed = getFailureText(agent, "await s.hold()");
    const [{ pid }] = await waitUntil(() => findCalls(project, "hold").length > 0 && findCalls(project, "hold"));
    process.kill(pid, "SIGKILL");
    assert.match(await killed, /"s" was killed .*SIGKILL.*may have taken effect/);
    assert.notEqual(await getPid(agent), pid);
    assert.equal(findCalls(project, "hold").length, 1);

    const crashed = await getFailureText(agent, "await s.crash()");
    assert.match(crashed, /exited with code 7[^]*fatal: the key \[redacted\] was refused/);
    assert.equal(await agent.runOrThrow(`(await s.fragile({ marker: "marker" })).survived`), "true");
    assert.deepEqual([findCalls(project, "crash").length, findCalls(project, "fragile").length], [1, 2]);
  });

  test("that cannot start is named with the cause, and is not started in a tight loop", async (t) => {
    const broken = { name: "broken", command: "sh", args: ["-c", "echo >> starts; echo no database >&2; exit 4"] };
    const missing = ["npx", "uvx"].map((command) => ({ name: command, command, env: { PATH: "/nowhere" } }));
    const { project, agent } = await startAgent(t, [broken, ...missing, createFaultyEntry(["--hang"])], {
      relay: { serverStartMs: 3000 },
    });
    const hung = getFailureText(agent, "await s.whoami()");
    assert.match(await getFailureText(agent, "await npx.any()"), /`npx` was not found\. Install Node\.js/);
    assert.match(await getFailureText(agent, "await uvx.any()"), /`uvx` was not found\. Install uv/);
    for (let n = 0; n < 30; n++)
      assert.match(await getFailureText(agent, "await broken.any()"), /"broken" exited with code 4[^]*no database/);
    assert.ok(readFileSync(join(project.dir, "starts"), "utf8").length < 20);
    assert.match(await hung, /"s" is still starting after 3000 ms \(relay\.serverStartMs\)/);
  });

  test("gets the cancellation when a run times out or is cancelled", async (t) => {
    const { project, agent } = await startAgent(t, [createFaultyEntry()]);
    await getPid(agent);
    const cancel = startCancellableRun(agent, "await s.hold()");
    await waitUntil(() => findCalls(project, "hold").length === 1);
    await cancel();
    await waitUntil(async () => {
      const { meta } = await agent.run("await s.hold()", { policy: { limits: { timeoutMs: 300 } } });
      assert.equal(meta.exitCode, 124);
      return findCalls(project, "hold").length > 1;
    });
    const cancelled = () => readJournal(project, "notifications/cancelled").map(({ params }) => params.requestId);
    await waitUntil(() => cancelled().length >= 2);
    assert.deepEqual(
      cancelled(),
      findCalls(project, "hold").map(({ id }) => id),
    );
  });

  test("has no more calls in flight than concurrentCalls", async (t) => {
    const { agent } = await startAgent(t, [servers.probe], { policy: { limits: { concurrentCalls: 3 } } });
    await agent.runOrThrow("await Promise.all(Array.from({ length: 12 }, () => probe.wait({ ms: 100 })))");
    assert.equal(await agent.runOrThrow("(await probe.state()).maxInFlight"), "3");
  });

  test("survives a huge, deep or broken reply, which fails that call alone", async (t) => {
    const { agent } = await startAgent(t, [createFaultyEntry()]);
    const pid = await getPid(agent);
    const huge = `await s.literal({ before: '"', json: "0123456789", times: 1e7, after: '"' })`;
    assert.match(await getFailureText(agent, huge), /more than 33554432 bytes.*policy\.limits\.resultBytes/);
    assert.match(
      await getFailureText(agent, `await s.literal({ json: "[NaN]" })`),
      /"s" sent a reply that cannot be read/,
    );
    assert.match(
      await getFailureText(agent, `await s.literal({ json: "[", times: 1e5, after: "]".repeat(1e5) })`),
      /jsonDepth/,
    );
    assert.equal(
      await agent.runOrThrow(`(await s.verbatim({ text: "x".repeat(3e6) })).params.arguments.text.length`),
      "3000000",
    );
    assert.equal(await getPid(agent), pid);
  });

  test("numbers keep their digits from one tool to the next", async (t) => {
    const { agent } = await startAgent(t, [createFaultyEntry()]);
    const json = `{"id":9007199254740993,"big":-123456789012345678901234567890}`;
    assert.equal(
      await agent.runOrThrow(`(await s.verbatim(await s.literal({ json: '${json}' }))).params.arguments`),
      json,
    );
  });

  test("Unicode's line separators do not split a message", async (t) => {
    const { agent } = await startAgent(t, [servers.probe]);
    assert.equal(
      await agent.runOrThrow(String.raw`(await probe.echo({ text: "a\u2028b\u2029c" })).text`),
      "a\u2028b\u2029c",
    );
  });

  test("a request for input is declined while two clients' calls are in flight", async (t) => {
    const project = createProject(t, { mcps: [createFaultyEntry()] });
    const relay = await project.serve();
    const [ada, bob] = await Promise.all(
      ["Ada", "Bob"].map((name) => relay.connectAgent({ session: name, onElicit: approveAs(name) })),
    );
    assert.equal(await bob.runOrThrow("(await s.ask()).content.name"), "Bob");
    const held = bob.runOrThrow("await s.hold()");
    await waitUntil(() => findCalls(project, "hold").length === 1);
    assert.equal(await ada.runOrThrow("(await s.ask()).action"), "decline");
    await ada.runOrThrow("await s.release()");
    await held;
  });

  for (const signal of ["SIGTERM", "SIGKILL"]) {
    test(`started through a shell or npx, and ignoring signals, ends when the relay gets ${signal}`, async (t) => {
      const shell = createFaultyEntry([], {
        command: "sh",
        args: ["-c", `"$0" "$1" --ignore-signals; true`, process.execPath, FAULTY_SERVER],
      });
      const npx = createFaultyEntry([], {
        name: "viaNpx",
        command: "npx",
        args: ["--offline", "-c", `node "${FAULTY_SERVER}" --ignore-signals`],
      });
      const relay = await createProject(t, { mcps: [shell, npx] }).serve();
      const agent = await relay.connectAgent();
      const pids = await Promise.all([getPid(agent), getPid(agent, "viaNpx")]);
      t.after(() => pids.filter(isRunning).forEach((pid) => process.kill(pid, "SIGKILL")));
      await relay.stop(signal);
      await waitUntil(() => !pids.some(isRunning));
    });
  }
});

describe("an HTTP server", () => {
  const status = (code, headers, body) => (response) => response.writeHead(code, headers).end(body);
  const dropConnection = (response) => response.destroy();

  async function startFaultyUpstream(t, config) {
    const server = await startFaultyServer(t);
    return {
      server,
      ...(await startAgent(t, [{ name: "s", url: server.url, headers: { "X-Api-Key": KEY } }], config)),
    };
  }

  test("gets the entry's headers, reused connections, cancellations and the session's end", async (t) => {
    const { server, agent } = await startFaultyUpstream(t);
    await agent.runOrThrow("for (let n = 0; n < 30; n++) await s.write()");
    assert.ok(
      server.calls.every(
        ({ headers }) => headers["x-api-key"] === KEY && headers["mcp-protocol-version"] === "2025-11-25",
      ),
    );
    assert.ok(new Set(server.calls.map(({ port }) => port)).size < 10);
    server.faults.push(() => {});
    const cancel = startCancellableRun(agent, "await s.write()");
    await waitUntil(() => server.faults.length === 0);
    await cancel();
    await waitUntil(() => server.notifications.some(({ params }) => params?.requestId === server.calls.at(-1).id));
    await agent.client.close();
    await waitUntil(() => server.ended.includes("first"));
  });

  test("only a read-only call is sent again, and not before Retry-After", async (t) => {
    const { server, agent } = await startFaultyUpstream(t);
    server.faults.push(status(429, { "retry-after": "1" }), dropConnection, status(503));
    assert.equal(await agent.runOrThrow("await s.read()"), "done");
    const calls = server.calls.splice(0);
    assert.equal(calls.length, 4);
    assert.ok(calls[1].at - calls[0].at >= 990);

    for (const fault of [status(503), status(429), dropConnection]) {
      server.faults.push(fault);
      assert.match(await getFailureText(agent, "await s.write()"), /may have taken effect/);
      assert.equal(server.calls.splice(0).length, 1);
    }
    server.faults.push(status(429, { "retry-after": "3600" }));
    assert.match(await getFailureText(agent, "await s.read()"), /HTTP 429\. It asks for a wait of 3600 s/);
  });

  test("that ignores server/discover falls back to initialize", async (t) => {
    const server = await startFaultyServer(t, { ignores: "server/discover" });
    const { agent } = await startAgent(t, [{ name: "s", url: server.url }]);
    assert.equal(await agent.runOrThrow("await s.write()"), "done");
  });

  test("a session that has ended is replaced, and each call arrives once", async (t) => {
    const { server, agent } = await startFaultyUpstream(t);
    await agent.runOrThrow("await s.write()");
    server.session = "second";
    await agent.runOrThrow("await Promise.all([s.write(), s.write(), s.write()])");
    server.faults.push(status(404, {}, "no such order"));
    assert.match(await getFailureText(agent, "await s.write()"), /HTTP 404: no such order/);
    assert.equal(server.calls.length, 5);
  });

  test("an oversized reply, a quoted key and a redirect elsewhere are each contained", async (t) => {
    const { server, agent } = await startFaultyUpstream(t, { policy: { limits: { resultBytes: 2_000_000 } } });
    const elsewhere = await startFaultyServer(t);
    const big = "x".repeat(3_000_000);
    server.faults.push((_, reply) => reply({ big }), status(200, { "content-type": "application/json" }, big));
    for (let n = 0; n < 2; n++) assert.match(await getFailureText(agent, "await s.write()"), /more than 2000000 bytes/);
    server.faults.push(status(403, {}, `bad key ${KEY}`), status(307, { location: elsewhere.url }));
    assert.match(await getFailureText(agent, "await s.write()"), /HTTP 403: bad key \[redacted\]/);
    assert.match(await getFailureText(agent, "await s.write()"), /HTTP 307: a redirect that is not followed/);
    assert.deepEqual(elsewhere.calls, []);
    assert.equal(await agent.runOrThrow("await s.write()"), "done");
  });
});

describe("the discovery cache", { concurrency: true }, () => {
  test("20 cached servers, one missing and one that hangs: nothing waits, and no cached one starts", async (t) => {
    const cached = Array.from({ length: 20 }, (_, n) => createFaultyEntry(["--extra", `none-${n}`], { name: `s${n}` }));
    const project = createProject(t, { mcps: cached });
    assert.equal((await project.runCli(["mcp", "refresh"])).code, 0);
    writeFileSync(join(project.dir, "journal"), "");
    const failingServers = [
      { name: "missing", command: "no-such-program" },
      createFaultyEntry(["--hang"], { name: "hung" }),
    ];
    project.write("1mcp.config.json", { mcps: [...failingServers, ...cached], relay: { serverStartMs: 3_600_000 } });

    const agent = await project.connectStdio();
    assert.equal((await agent.client.listTools()).tools.length, 4);
    assert.match((await agent.call("read", { path: "/tools/mcp__s19_whoami.d.ts" })).text, /Uses the key \[redacted\]/);
    await getPid(agent, "s7");
    await waitUntil(() => readJournal(project, "start").length >= 2);
    assert.equal(readJournal(project, "start").length, 2);
    assert.ok(!readFileSync(join(project.home, "mcp_cache.json"), "utf8").includes(KEY));
  });

  test("is renewed by list_changed, by another process's refresh and by a changed entry", async (t) => {
    const { project, agent } = await startAgent(t, [createFaultyEntry(["--extra", "more"])]);
    const waitForTool = (tool) =>
      waitUntil(async () => !(await agent.run(`await s.${tool}()`)).isError, `s.${tool} to work`);
    const hasStub = async (tool) => !(await agent.call("read", { path: `/tools/mcp__s_${tool}.d.ts` })).isError;
    await agent.runOrThrow(`await s.grow({ name: "grown" })`);
    await waitForTool("grown");
    project.write("more", "");
    assert.equal((await project.runCli(["mcp", "refresh", "s"])).code, 0);
    await waitUntil(() => hasStub("extra"));

    const before = await getPid(agent);
    project.write("1mcp.config.json", { mcps: [createFaultyEntry(["--noisy"])] });
    await project.runCli(["trust", "--yes"]);
    await waitUntil(async () => (await hasStub("whoami")) && !(await hasStub("extra")) && !isRunning(before));
  });

  test("a damaged one is rebuilt, a failed server is probed again, and a probe's process ends", async (t) => {
    const args = ["-c", `[ -e fixed ] && exec "$0" "$1"; touch tried`, process.execPath, FAULTY_SERVER];
    const project = createProject(t, { mcps: [createFaultyEntry([], { command: "sh", args })] });
    const cache = project.write(join(project.home, "mcp_cache.json"), '{"version":1,"servers":{"');
    await project.connectStdio();
    await waitUntil(() => existsSync(join(project.dir, "tried")));
    project.write("fixed", "");
    await waitUntil(() => readFileSync(cache, "utf8").includes("whoami"));
    await waitUntil(() => !isRunning(readJournal(project, "start")[0].pid));
  });
});

describe("app sessions", { concurrency: true }, () => {
  async function connectAppAgents(t, config, count) {
    const relay = await createProject(t, config).serve();
    const agent = async () => relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
    return [await relay.connectAgent(), ...(await Promise.all(Array.from({ length: count }, agent)))];
  }

  test("each has its own process unless the server is shared, up to a bound", async (t) => {
    const mcps = [createFaultyEntry(), createFaultyEntry(["--noisy"], { name: "common", shared: true })];
    const [operator, ada, bob, cy] = await connectAppAgents(t, { mcps, relay: { maxAppServers: 2 } }, 3);
    const distinct = async (server) =>
      new Set(await Promise.all([operator, ada, bob].map((agent) => getPid(agent, server)))).size;
    assert.deepEqual([await distinct("common"), await distinct("s")], [1, 3]);
    const cancels = [ada, bob].map((agent) => startCancellableRun(agent, "await s.hold()"));
    assert.match(await getFailureText(cy, "await s.whoami()"), /relay\.maxAppServers/);
    await Promise.all(cancels.map((cancel) => cancel()));
    await waitUntil(async () => !(await cy.run("await s.whoami()")).isError);
  });

  test("an idle one's process ends", async (t) => {
    const [operator, ada] = await connectAppAgents(t, { mcps: [createFaultyEntry()], sessionTtlMs: 3000 }, 1);
    const [own, kept] = [await getPid(ada), await getPid(operator)];
    await waitUntil(() => !isRunning(own));
    assert.equal(await getPid(operator), kept);
  });
});
