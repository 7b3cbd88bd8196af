// What a script or a server can make the relay do, and see. Each case ends in a clear error, and the relay lives.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { globSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";
import { Browser } from "../harness/browser.mjs";
import { Project, ROOT, createProject, servers, waitUntil } from "../harness/relay.mjs";

const limits = (values) => ({ policy: { limits: values } });
const SHORT_TIMEOUT = limits({ timeoutMs: 300 });
const TICK = "new Promise((wake) => setTimeout(wake))";

/** Checks a run's exit code and text. */
function assertEnded({ meta, text }, exitCode, pattern) {
  assert.equal(meta.exitCode, exitCode, text.slice(-500));
  assert.match(text.slice(-20_000), pattern);
  assert.ok(text.length <= 30_000, `a reply of ${text.length} characters`);
}

/**
 * Starts `count` runs that record their start at the probe and then execute `code`. Returns a function that cancels
 * them.
 */
async function startBlockingRuns(agent, count, code, observer = agent) {
  const [key, cancel] = [`k${crypto.randomUUID().slice(0, 8)}`, new AbortController()];
  const start = () =>
    agent.run(`await probe.count({ key: "${key}" }); ${code}`, {}, { signal: AbortSignal.any([cancel.signal]) });
  const runs = Array.from({ length: count }, () =>
    start().then(
      ({ text }) => text,
      () => "cancelled",
    ),
  );
  await waitUntil(
    async () => (await observer.run(`(await probe.counts()).${key}`)).text === String(count),
    `${count} runs to start`,
  );
  return async () => (cancel.abort(), assert.deepEqual([...new Set(await Promise.all(runs))], ["cancelled"]));
}

/** Name, script, input, exit code, and what the reply must say. */
const HOSTILE = [
  ["source nested 100,000 deep", "[".repeat(100_000) + "]".repeat(100_000), {}, 1, /nested too deeply/],
  ["the same through eval", `eval("[".repeat(1e5) + "]".repeat(1e5))`, {}, 1, /stack|nested/i],
  ["endless recursion", "const f = () => [f()]; f()", {}, 1, /call stack/],
  ["a backtracking regex", `/^(a+)+$/.test("a".repeat(60) + "!")`, SHORT_TIMEOUT, 124, /timeoutMs/],
  ["a huge sort", "Array.prototype.sort.call({ length: 2 ** 40 })", SHORT_TIMEOUT, 124, /timeoutMs/],
  ["a huge repeat", `"x".repeat(2 ** 29).length`, {}, 137, /memMb/],
  ["a huge BigInt", "10n ** 1_000_000_000n", {}, 1, /RangeError.*BigInt/],
  [
    "BigInt arithmetic without end",
    "for (const big = 7n ** 150_000n; ; ) big * big / big",
    SHORT_TIMEOUT,
    124,
    /timeoutMs/,
  ],
  ["promises without end", "for (;;) await 0", SHORT_TIMEOUT, 124, /timeoutMs/],
  [
    "a flood of calls",
    "await Promise.all(Array.from({ length: 5000 }, () => probe.echo({})))",
    limits({ calls: 100 }),
    1,
    /policy\.limits\.calls/,
  ],
  [
    "a flood of requests that nobody awaits",
    `for (const text = "x".repeat(1 << 20); ; await ${TICK}) probe.wait({ ms: 1e6, text })`,
    limits({ memMb: 16, concurrentCalls: 1 }),
    137,
    /memMb/,
  ],
  ["a deeply nested reply", "await probe.nested({ depth: 100_000 })", {}, 1, /128 deep.*policy\.limits\.jsonDepth/],
  ["a 100 MB reply", "await probe.big({ bytes: 100 << 20 })", {}, 1, /33554432 bytes.*policy\.limits\.resultBytes/],
  ["a huge value", `"x".repeat(2 << 20)`, {}, 1, /policy\.limits\.stdoutBytes/],
  [
    "a huge image",
    `({ type: "image", mimeType: "image/png", data: "AAAA".repeat(1e5) })`,
    limits({ resultBytes: 100_000 }),
    1,
    /policy\.limits\.resultBytes/,
  ],
  [
    "a huge error and stack",
    `const e = new Error("x".repeat(1e5)); e.stack = ("    at " + "f".repeat(1e5) + " (script.js:1:1)\\n").repeat(3); throw e`,
    {},
    1,
    /^Error: xxx/,
  ],
  [
    "a huge host name",
    `await fetch("http://" + "a".repeat(1e5) + ".localhost:" + process.env.RELAY_PORT)`,
    {},
    1,
    /a host name may have 254 characters/,
  ],
];

/** Scripts that yield constantly, so that the engine never has to interrupt a step. */
const YIELDING_LOOPS = {
  "a zero timer": `for (;;) await ${TICK}`,
  "a refused call": `for (;;) await probe["no" + "such"]().catch(() => {})`,
  "fs.exists": `for (;;) await fs.exists("/none")`,
  "a stub": `for (;;) await fs.exists("/tools/sandbox.d.ts")`,
  "searches in their thousands": `for (;;) await Promise.all(Array.from({ length: 5000 }, () => search("count", { type: "tools" })))`,
};

for (const runtime of ["backend", "browser"]) {
  describe(`on the ${runtime}`, () => {
    const project = new Project({ mcps: [servers.probe], policy: { tools: { deny: ["probe.erase"] } } });
    let browser, relay, agent;
    before(async () => {
      relay = await project.serve();
      agent = await relay.connectAgent();
      if (runtime === "browser") await (browser = await Browser.launch()).openOperatorTab(relay);
    });
    after(async () => (await browser?.close(), project.close()));

    const expect = (code, input, exitCode, pattern) => async () => {
      assertEnded(await agent.run(code, { runtime, env: { RELAY_PORT: relay.port }, ...input }), exitCode, pattern);
      assert.equal(await agent.runOrThrow("(await probe.echo({ n: 2 })).n", { runtime }), "2");
    };
    for (const [name, ...rest] of HOSTILE) test(name, expect(...rest));
    for (const [name, code] of Object.entries(YIELDING_LOOPS))
      test(`a loop on ${name} times out`, expect(code, SHORT_TIMEOUT, 124, /timeoutMs/));
    if (runtime === "browser") return;

    test(
      "an endless loop ends with 124",
      expect("console.log('before'); while (true) {}", SHORT_TIMEOUT, 124, /^before\n.*300 ms.*timeoutMs/),
    );
    test(
      "runaway allocation ends with 137, even inside try",
      expect("const all = []; try { for (;;) all.push({ all }) } catch {}", limits({ memMb: 16 }), 137, /16 MB.*memMb/),
    );
    test(
      "a flood of output",
      expect("for (;;) console.log('x'.repeat(1000))", {}, 1, /1048576 bytes.*policy\.limits\.stdoutBytes/),
    );
    test("code past 1 MiB", expect(`//${"x".repeat(1 << 20)}`, {}, 1, /policy\.limits\.codeBytes/));
    test(
      "the 10,001st call",
      expect(
        `await Promise.allSettled(Array.from({ length: 10_000 }, () => probe.erase({}))); await probe.echo({})`,
        {},
        1,
        /10000 calls.*policy\.limits\.calls/,
      ),
    );
    test(
      "arguments nested past 128",
      expect(
        `await probe.echo({ a: JSON.parse("[".repeat(128) + "]".repeat(128)) })`,
        {},
        1,
        /policy\.limits\.jsonDepth/,
      ),
    );
    test(
      "a session's bytes",
      expect(
        `await write("/big", "x".repeat(2000))`,
        limits({ sessionBytes: 1000 }),
        1,
        /policy\.limits\.sessionBytes/,
      ),
    );
    test(
      "a session's files",
      expect(
        `for (let n = 0; ; n++) await write("/f" + n, "")`,
        limits({ sessionFiles: 20 }),
        1,
        /policy\.limits\.sessionFiles/,
      ),
    );

    test("a backlog of requests that take no waiting is dropped at the timeout", async () => {
      const slow = `search("count wait echo fail ".repeat(40), { type: "tools" })`;
      const reply = await agent.run(
        `for (let n = 0; n < 50_000; n++) ${slow}; await probe.count({})`,
        limits({ timeoutMs: 500 }),
      );
      assertEnded(reply, 124, /timeoutMs/);
      assert.equal(reply.meta.calls, 0);
    });

    for (const [name, code] of Object.entries({ nothing: "for (;;);", ...YIELDING_LOOPS })) {
      test(`another session is answered while 8 scripts loop on ${name}`, async () => {
        const other = await relay.connectAgent({ session: "other" });
        const stop = await startBlockingRuns(agent, 8, code, other);
        assert.equal(await other.runOrThrow(`await write("/a", "2"); await ${TICK}; return read("/a")`), "2");
        await stop();
      });
    }
  });
}

describe("many runs", () => {
  test("32 calls reach a server at once, and another session's call does not wait for the rest", async (t) => {
    const relay = await createProject(t, { mcps: [servers.probe] }).serve();
    const [agent, other] = [await relay.connectAgent(), await relay.connectAgent({ session: "other" })];
    const stop = await startBlockingRuns(
      agent,
      1,
      "await Promise.all(Array.from({ length: 9000 }, () => probe.wait({ ms: 200 })))",
      other,
    );
    await waitUntil(async () => (await other.runOrThrow("(await probe.state()).maxInFlight")) === "32");
    await stop();
    assert.equal(await other.runOrThrow("(await probe.state()).maxInFlight"), "32");
  });

  test("1,000 runs wait on a slow tool at once", async (t) => {
    const agent = await createProject(t, {
      mcps: [servers.probe],
      ...limits({ concurrentCalls: 1001, timeoutMs: 170_000 }),
    }).connectStdio();
    const stop = await startBlockingRuns(agent, 1000, "await probe.wait({ ms: 1e6 })");
    await waitUntil(async () => (await agent.runOrThrow("(await probe.state()).inFlight")) === "1000");
    await stop();
    // Each reply starts with the notices of a few of the cancelled runs.
    await waitUntil(async () => (await agent.runOrThrow("(await probe.state()).cancelled")).endsWith("\n1000"));
  });

  test("a short soak gives no wrong result", async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [join(ROOT, "tests/soak.mjs"), "2000"]);
    assert.match(stdout, /^2000 runs checked/m);
  });
});

describe("a busy relay says so, and takes runs again", () => {
  const WAIT = "await probe.wait({ ms: 1e6 })";
  const waitUntilAccepted = (agent, code = "1") =>
    waitUntil(async () => !(await agent.run(code)).isError, "the relay to take a run");

  test("relay.maxRuns and relay.maxRunsPerSession", async (t) => {
    const relay = await createProject(t, {
      mcps: [servers.probe],
      relay: { maxRuns: 4, maxRunsPerSession: 2 },
    }).serve();
    const [first, second, third] = await Promise.all(["a", "b", "c"].map((session) => relay.connectAgent({ session })));
    const stopFirst = await startBlockingRuns(first, 2, WAIT, third);
    assertEnded(await first.run("1"), 1, /The relay is busy.*relay\.maxRunsPerSession/);
    const stopSecond = await startBlockingRuns(second, 1, WAIT, third);
    // The last run's start cannot be observed, because the observing run would take its permit.
    const cancel = new AbortController();
    const last = waitUntil(() =>
      second.run(WAIT, {}, { signal: cancel.signal }).then(
        () => false,
        () => true,
      ),
    );
    await waitUntil(async () => /The relay is busy.*relay\.maxRuns\)/.test((await third.run("1")).text));
    cancel.abort();
    await Promise.all([last, stopFirst(), stopSecond()]);
    await waitUntilAccepted(first);
  });

  test("relay.maxMemoryMb, while small runs go on", async (t) => {
    const relay = await createProject(t, { mcps: [servers.probe], relay: { maxMemoryMb: 64 } }).serve();
    const [agent, other] = [await relay.connectAgent(), await relay.connectAgent({ session: "other" })];
    const LARGE = "globalThis.held = new Uint8Array(40 << 20);";
    const stop = await startBlockingRuns(agent, 1, `${LARGE} await probe.count({ key: "held" }); ${WAIT}`);
    await waitUntil(async () => (await other.runOrThrow("(await probe.counts()).held")) === "1");
    assertEnded(await other.run(`${LARGE} 1`), 1, /The relay is busy.*relay\.maxMemoryMb/);
    await stop();
    await waitUntilAccepted(other, `${LARGE} 1`);
  });

  test("relay.maxSessions", async (t) => {
    const relay = await createProject(t, { relay: { maxSessions: 2 }, sessionTtlMs: 200 }).serveSingleRelay();
    const streams = await Promise.all(["a", "b"].map((name) => relay.fetch(`/session/${name}/app`, { json: {} })));
    const refused = await relay.fetch("/session", { json: {} });
    assert.match(await refused.text(), /The relay is busy.*relay\.maxSessions/);
    assert.equal(refused.status, 503);
    await Promise.all(streams.map(({ body }) => body.cancel()));
    await waitUntil(async () => (await relay.fetch("/session", { json: {} })).ok);
  });
});

test("a run gets one wait for a person who does not answer, so it cannot keep its clock stopped", async (t) => {
  const config = { mcps: [servers.probe], relay: { approvalTimeoutMs: 200 } };
  let asked = 0;
  const agent = await createProject(t, config).connectStdio({ onElicit: () => (asked++, new Promise(() => {})) });
  const code = `for (let n = 0; n < 1000; n++) probe.destroy({}).catch(() => {}); await ${TICK}; for (;;);`;
  assert.equal((await agent.run(code, limits({ timeoutMs: 2000 }))).meta.status, "awaiting_approval");
  assert.equal(asked, 1);
});

test("an approval sent before its question does not count, and a missing answer is asked for again", async (t) => {
  const relay = await createProject(t, { mcps: [servers.probe] }).serve();
  const call = async (rest) => {
    const meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": { elicitation: {} },
    };
    const params = { name: "run_js", arguments: { code: "(await probe.destroy({})).count" }, _meta: meta, ...rest };
    const headers = {
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": "tools/call",
      "mcp-name": "run_js",
    };
    const response = await relay.fetch("/session/default/mcp", {
      json: { jsonrpc: "2.0", id: 1, method: "tools/call", params },
      headers,
    });
    return (await response.json()).result;
  };
  const inputResponses = { input: { action: "accept" } };
  const first = await call({ inputResponses });
  assert.deepEqual(Object.keys(first.inputRequests), ["input"]);
  const again = await call({ requestState: first.requestState, inputResponses: { input: 1 } });
  assert.deepEqual(again.inputRequests, first.inputRequests);
  assert.equal((await call({ requestState: again.requestState, inputResponses })).content[0].text, "1");
});

describe("what a session may not see", () => {
  test("suggestions name no denied tool and no server that it may not use", async (t) => {
    const mcps = [
      servers.probe,
      { ...servers.probe, name: "payroll" },
      { name: "unset", command: "${NOT_SET_ANYWHERE}" },
    ];
    const relay = await createProject(t, { mcps, policy: { tools: { deny: ["probe.erase"] } } }).serve();
    await (await relay.connectAgent()).runOrThrow("await probe.counts(); await payroll.counts()");
    const { sessionId } = await relay.createAppSession({
      policy: { servers: { allow: ["probe"] }, tools: { deny: ["probe.destroy"] } },
    });
    const agent = await relay.connectAgent({ session: sessionId });
    for (const [code, hint] of [
      ["probe.eras({})", /The nearest:\nprobe\./],
      [`await probe["destro" + "i"]({})`, /The nearest:\nprobe\./],
      ["payrol.count({})", /nearest first: probe\n/],
      ["counts.all({})", /as in:\nprobe\.counts[^\n]*\n {2}at/],
      ["destro.all({})", /nearest first: probe\n/],
      ["mcp__probe__erase.call({})", /nearest first: probe\n/],
      [`await tools["pay" + "rol"].count({})`, /Error/],
    ]) {
      const { text } = await agent.run(code);
      assert.match(text, hint);
      assert.doesNotMatch(text, /\.erase|\.destroy|payroll|unset/, code);
    }
    assert.doesNotMatch((await agent.run(`await payroll["cont" + "s"]({})`)).text, /counts/);
    assert.doesNotMatch(
      (await agent.call("search", { pattern: "erase destroy count" })).text,
      /\.erase|\.destroy|payroll|unset/,
    );
  });

  test("a learned shape stays in its app session", async (t) => {
    const relay = await createProject(t, { mcps: [{ ...servers.probe, shared: true }] }).serve();
    const app = async () => relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
    const agents = { diagnosis: await app(), salary: await app(), password: await relay.connectAgent() };
    for (const [key, agent] of Object.entries(agents))
      await agent.runOrThrow(`await probe.echo({ id: 1, name: "a", ${key}: true })`);
    for (const [key, agent] of Object.entries(agents)) {
      const views = [
        await agent.call("read", { path: "/tools/mcp__probe_echo.d.ts" }),
        await agent.call("search", { pattern: "echo" }),
        await agent.run(`search("echo", { type: "tools" })`),
        await agent.run("(await probe.echo({})).none.deeper"),
      ];
      for (const { text } of views)
        assert.deepEqual(
          Object.keys(agents).filter((name) => text.includes(name)),
          [key],
          text,
        );
    }
  });

  test("config secrets are in no log, error, stub, cache or capsule", async (t) => {
    const mirror = createServer((request, response) =>
      response.writeHead(400).end(`${request.url} ${request.headers.authorization}`),
    );
    await once(mirror.listen(0, "127.0.0.1"), "listening");
    t.after(() => mirror.close().closeAllConnections());
    const secret = (location) => `hunter2-${location}-0123456789`;
    const leaky = { name: "leaky", command: process.execPath, direct: ["refuse"], env: { API_KEY: "${FROM_HOST}" } };
    const mcps = [
      { ...leaky, args: [join(ROOT, "tests/fixtures/leaky-server.mjs"), "--token", secret("argument")] },
      { ...leaky, name: "cached", direct: [], args: [join(ROOT, "tests/fixtures/leaky-server.mjs"), "--no-enum"] },
      {
        name: "remote",
        url: `http://127.0.0.1:${mirror.address().port}/mcp?key=${secret("query")}`,
        headers: { Authorization: `Bearer ${secret("header")}` },
      },
      { name: "missing", command: "no-such-program", args: [`--password=${secret("flag")}`] },
    ];
    const project = createProject(t, { mcps }, { env: { FROM_HOST: secret("env"), ONEMCP_LOG: "trace" } });
    const relay = await project.serveSingleRelay();
    const { sessionId } = await relay.createAppSession({ browser: { servers: ["*"] } });
    const agent = await relay.connectAgent({ session: sessionId });

    const seen = {};
    const buildCatchScript = (call) =>
      `try { await ${call} } catch (error) { return [error.message, error.stack, { ...error }] }`;
    const calls = [
      "leaky.refuse()",
      "leaky.reject()",
      "leaky.refuse({ key: 1 })",
      "leaky.refus()",
      `leaky["refu" + "s"]()`,
      "leaky.crash()",
      "cached.refuse()",
      "remote.any()",
      "missing.any()",
    ];
    for (const code of [
      ...calls.map(buildCatchScript),
      "leaky.refuse.raw()",
      "process.env",
      `search("refuse", { type: "tools" })`,
    ])
      seen[code] = await agent.run(code);
    seen.direct = await agent.call("refuse", {});
    seen.listing = await agent.client.listTools();
    seen.search = await agent.call("search", { pattern: "refuse" });
    seen.stub = await agent.call("read", { path: "/tools/mcp__leaky_refuse.d.ts" });
    for (const name of [buildCatchScript(calls[0]), buildCatchScript(calls[1]), "direct", "stub"])
      assert.match(seen[name].text, /\[redacted\]/, name);

    const events = (await relay.fetch(`/session/${sessionId}/events`)).body.pipeThrough(new TextDecoderStream());
    const offered = agent.run(buildCatchScript(calls[0]));
    seen.capsule = "";
    for await (const text of events) if (/"signature"/.test((seen.capsule += text))) break;
    seen.takeover = await offered;

    seen.list = await project.runCli(["mcp", "list", "--json"]);
    seen.doctor = await project.runCli(["doctor"]);
    await relay.stop();
    seen.log = relay.child.err;
    assert.match(seen.log, /audit.*leaky\.refuse/);
    const files = globSync(`${project.home}/**`).filter((path) => statSync(path).isFile());
    assert.ok(files.some((path) => path.endsWith("mcp_cache.json")));
    for (const path of files) seen[path] = readFileSync(path, "latin1");
    for (const [location, content] of Object.entries(seen))
      assert.equal(JSON.stringify(content).match(/.{0,200}hunter2.{0,40}/)?.[0], undefined, location);
  });
});

test("the engine's JSON agrees with Node's on valid and corrupted text", async (t) => {
  let seed = 1;
  const nextInt = (bound) => (seed = (seed * 48_271) % 2_147_483_647) % bound;
  const pick = (items) => items[nextInt(items.length)];
  const SCALARS =
    String.raw`0 -0 1.5 1e400 -1E-400 9007199254740991 0.1e+2 5e-324 true false null "" "é😀" "\ud83d" "\uD83D\uDE00" "\n\/\u0000"`.split(
      " ",
    );
  const KEYS = String.raw`"a" "b" "1" "0" "__proto__" "\u0061" "é" ""`.split(" ");
  const joinSeveral = (generate) => Array.from({ length: nextInt(4) }, generate).join(pick([",", " ,\n"]));
  const value = (depth) =>
    pick(
      [
        () => pick(SCALARS),
        () => `[${joinSeveral(() => value(depth - 1))}]`,
        () => `{${joinSeveral(() => `${pick(KEYS)}:${value(depth - 1)}`)}}`,
      ].slice(0, depth ? 3 : 1),
    )();
  const texts = Array.from({ length: 10_000 }, () => {
    const characters = [...value(4)];
    if (nextInt(2))
      characters.splice(nextInt(characters.length), nextInt(2), pick([...'[]{}",:\\.eu- \t\u0001\u00a0', ""]));
    return characters.join("");
  });
  const read = `(text) => { try { return JSON.stringify(JSON.parse(text)) } catch (error) { return error.name } }`;
  const expected = texts.map(new Function(`return ${read}`)());
  assert.ok(new Set(expected).size > 1000 && expected.includes("SyntaxError"));
  const stdin = JSON.stringify(texts.map((text, n) => [text, expected[n]]));
  const agent = await createProject(t, {}).connectStdio();
  assert.equal(
    await agent.runOrThrow(`JSON.parse(stdin).filter(([text, expected]) => (${read})(text) !== expected).slice(0, 5)`, {
      stdin,
    }),
    "[]",
  );
});
