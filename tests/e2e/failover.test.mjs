// The backend takes over from a tab, and a tab can do no more than its run allows.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Browser, tabFailures } from "../harness/browser.mjs";
import { Project, createRandom, servers, waitUntil } from "../harness/relay.mjs";

/** The number of runs that each tab failure interrupts, each at a different point. */
const RUNS_PER_ROUND = 10;
/** A loop that awaits nothing keeps a run in the tab, however long a round trip takes. */
const STAY_IN_TAB = "while (Date.now() < 0);";

const project = new Project({
  // Each has an environment of its own, and so a process and counts of its own.
  mcps: ["probe", "gate", "vault"].map((name) => ({ ...servers.probe, name, env: { NAME: name }, shared: true })),
  policy: { filesystem: { mounts: [{ source: "docs", target: "/docs" }] } },
  browser: { servers: ["probe", "gate"] },
});
let relay, ownerReplica, browser, operator;

before(async () => {
  mkdirSync(join(project.dir, "docs"));
  project.write("docs/a.txt", "mounted");
  [relay, browser] = await Promise.all([project.serve(), Browser.launch("chromium", project)]);
  // A shared server is one process for each replica, so in a cluster one replica owns all these sessions.
  ownerReplica = relay.replicas?.[0] ?? relay;
  operator = await ownerReplica.connectAgent();
});
after(() => project.close());

const openVisitor = async () => browser.openVisitorTab(relay, await ownerReplica.createAppSession());

/** Returns the probe's count for each key that starts with `prefix`. */
async function getCounts(prefix) {
  const code = `Object.entries(await probe.counts()).filter(([key]) => key.startsWith(${JSON.stringify(prefix)}))`;
  return Object.fromEntries(JSON.parse(await operator.runOrThrow(code)));
}

/**
 * Builds a script of twenty counted calls whose keys contain every nondeterministic value. Before call `syncIndex`
 * it waits for the other runs of its round, and it does not end until the tab has failed.
 */
const buildTrialScript = (round, name, syncIndex) => `
  import { appendFile } from "node:fs/promises";
  ${STAY_IN_TAB}
  const keys = [];
  for (let n = 0; n < 20; n++) {
    if (n === ${syncIndex}) {
      await gate.count({ key: "ready ${round}" });
      while ((await gate.counts())["ready ${round}"] < ${RUNS_PER_ROUND}) await gate.wait({ ms: 100 });
      console.log("going on");
    }
    const timer = new Promise((wake) => setTimeout(wake, (n % 4) * 10, "timer"));
    const winner = await Promise.race([timer, probe.wait({ ms: 1, value: "call" }).then(({ value }) => value)]);
    const key = ["${name}", n, Math.random(), crypto.randomUUID(), Date.now(), winner].join(" ");
    if (n % 5 === 0) await appendFile("/${name}", key + "\\n");
    keys.push((await probe.count({ key })).key);
  }
  while (!(await gate.counts())["over ${round}"]) await gate.wait({ ms: 200 });
  return { keys, file: await read("/${name}") }`;

describe("the backend takes over", () => {
  test("100 seeded trials: each of 20 calls happens once when the tab closes, crashes or freezes", async (t) => {
    const [random, startedCounts, reasons] = [createRandom(7), [], new Set()];
    for (const [round, kind] of "close crash freeze close crash freeze close crash freeze close".split(" ").entries()) {
      const { page, agent } = await openVisitor();
      const names = Array.from({ length: RUNS_PER_ROUND }, (_, n) => `trial ${round} ${n}`);
      const runs = names.map((name) => agent.run(buildTrialScript(round, name, Math.floor(random() * 20))));
      await page.waitForFunction(() => window.events.some((event) => event.type === "output"));
      await sleep(random() * 50);
      await tabFailures[kind](page);
      const stoppedAt = Date.now();
      await operator.runOrThrow(`gate.count({ key: "over ${round}" })`);
      const expected = {};
      for (const [index, { text, meta, isError }] of (await Promise.all(runs)).entries()) {
        assert.deepEqual([isError, meta.runtime], [false, "backend"], text);
        // A busy browser can take longer to close a dead tab's connection than the heartbeat timeout.
        assert.match(meta.fallback, kind === "freeze" ? /stopped answering/ : /closed|stopped answering/);
        reasons.add(meta.fallback);
        const [printed, buildResult, ...more] = text.split("\n");
        const { keys, file } = JSON.parse(buildResult);
        assert.deepEqual([printed, more, keys.length], ["going on", [], 20], names[index]);
        assert.equal(file, keys.filter((_, n) => n % 5 === 0).join("\n") + "\n");
        for (const key of keys) expected[key] = 1;
        startedCounts.push(keys.filter((key) => key.split(" ").at(-2) < stoppedAt).length);
      }
      assert.deepEqual(await getCounts(`trial ${round} `), expected);
      await page.close();
    }
    assert.deepEqual([...reasons].toSorted(), ["the tab closed or lost its connection", "the tab stopped answering"]);
    t.diagnostic(`calls begun before the failure, by trial: ${startedCounts.join(" ")}`);
  });

  for (const [kind, doing] of [
    ["close", "computes"],
    ["crash", "waits"],
    ["freeze", "computes"],
  ]) {
    test(`after a ${kind} while the script ${doing}`, async () => {
      const { page, agent } = await openVisitor();
      const busy = doing === "waits" ? `await probe.wait({ ms: 50 })` : `for (let n = 0; n < 5e6; n++);`;
      const running = agent.run(
        `console.log("busy"); do { ${busy} } while (!(await gate.counts()).${kind}); return "done"`,
      );
      await page.waitForFunction(() => window.events.some((event) => event.text === "busy\n"));
      const resume = await tabFailures[kind](page);
      await operator.runOrThrow(`gate.count({ key: "${kind}" })`);
      const { text, meta } = await running;
      assert.deepEqual([text, meta.runtime], ["busy\ndone", "backend"]);
      if (kind === "freeze") {
        await resume();
        await waitUntil(
          async () => (await agent.run("1")).meta.runtime === "browser",
          "the thawed tab to attach again",
        );
        assert.equal(
          await page.evaluate(() => window.events.find((event) => event.status && event.status !== "started").status),
          "withdrawn",
        );
      }
      await page.close();
    });
  }

  test("with large results, which the relay has stored and dropped from memory", async () => {
    const { page, agent } = await openVisitor();
    const running = agent.run(`${STAY_IN_TAB}
      const pad = "x".repeat(1e5), counts = [];
      for (const key of ["large a", "large b"]) counts.push(await probe.count({ key: key + pad }));
      await gate.count({ key: "stored" });
      console.log("called");
      while (!(await gate.counts()).large) await gate.wait({ ms: 100 });
      return counts.map(({ key, count }) => [key.replace(pad, ""), count])`);
    await page.waitForFunction(() => window.events.some((event) => event.text === "called\n"));
    await page.close();
    await operator.runOrThrow('gate.count({ key: "large" })');
    const { text, meta } = await running;
    assert.deepEqual([text, meta.runtime], ['called\n[["large a",1],["large b",1]]', "backend"]);
  });

  test("when the script outgrows the browser's stack, which it cannot tell", async () => {
    const { page, agent } = await openVisitor();
    const deep = (key) => `await probe.count({ key: "${key}" });
      let depth = 0; const down = () => (depth++, 1 + down());
      try { down() } catch (error) { return [error.name, depth] }`;
    const { text, meta } = await agent.run(deep("deep"));
    assert.equal(text, await agent.runOrThrow(deep("other"), { runtime: "backend" }));
    assert.match(meta.fallback, /stack/);
    assert.deepEqual(await getCounts("deep"), { deep: 1 });
    assert.equal((await agent.run("1")).meta.runtime, "browser");
    await page.close();
  });

  test("when the script reaches for what its tab was not granted", async () => {
    const { page, agent } = await openVisitor();
    const { text, meta } = await agent.run(
      `await probe.count({ key: "reach" }); return read(["", "docs", "a.txt"].join("/"))`,
    );
    assert.deepEqual([text, meta.runtime], ["mounted", "backend"]);
    assert.match(meta.fallback, /browser\.mounts/);
    assert.deepEqual(await getCounts("reach"), { reach: 1 });
    await page.close();
  });

  test("but not a run that used /local: that fails, and lists what was done", async () => {
    const { page, agent } = await openVisitor();
    const running = agent.run(
      `await write("/draft", "x"); await write("/local/a", "x"); await probe.count({ key: "local" }); for (;;);`,
    );
    await waitUntil(async () => (await getCounts("local")).local);
    await page.close();
    const { text, isError } = await running;
    assert.ok(isError);
    assert.match(text, /\/local[^]*probe\.count/);
    assert.deepEqual(
      [await getCounts("local"), await agent.runOrThrow(`fs.exists("/draft")`)],
      [{ local: 1 }, "false"],
    );
  });
});

/** Creates a client that holds a session's attach token and implements the tab protocol. */
async function createFakeTab(t) {
  const { sessionId, attachToken } = await ownerReplica.createAppSession();
  const stop = new AbortController();
  t.after(() => stop.abort());
  const request = (path, run, json) =>
    fetch(relay.url + path, {
      headers: { authorization: `Bearer ${attachToken}`, "onemcp-run": run ?? "" },
      signal: stop.signal,
      ...(json && { method: "POST", body: JSON.stringify(json) }),
    });
  const events = [];
  const read = async (body, rest = "") => {
    for await (const text of body.pipeThrough(new TextDecoderStream())) {
      const lines = (rest + text).split("\n");
      rest = lines.pop();
      events.push(...lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5))));
    }
  };
  read((await request(`/session/${sessionId}/events`)).body).catch(() => {});
  const next = (type) =>
    waitUntil(() => events.splice(0, events.findIndex((event) => event[type]) + 1).at(-1)?.[type], type);
  const agent = await relay.connectAgent({ session: sessionId });
  const post = async (route, run, json) => (await request(`/session/${sessionId}/${route}`, run, json)).status;
  /** Starts a run, and keeps it alive as a tab would. */
  const startRun = async (code) => {
    const result = agent.run(code);
    const { run } = await next("run");
    const heartbeatTimer = setInterval(() => post("calls", run, {}).catch(() => {}), 500);
    return { run, result: result.finally(() => clearInterval(heartbeatTimer)) };
  };
  return { sessionId, attachToken, request, next, post, startRun };
}

const buildCallReport = (id, server, tool, key) => ({
  calls: [[id, { tool: { server, tool, arguments: JSON.stringify({ key }), raw: false } }]],
});
const buildResult = (text) => ({ ending: { finished: { returned: { text, blocks: [] } } } });

describe("a holder of one session's attach token", () => {
  test("calls only what its run was granted, each once, and only while the run lasts", async (t) => {
    const tab = await createFakeTab(t);
    const { run, result } = await tab.startRun(`probe.count({ key: "grant" })`);
    await tab.post("calls", run, buildCallReport(1, "probe", "erase", "grant outside"));
    assert.match((await tab.next("answer")).answer.Err.message, /not granted/);
    await tab.post("calls", run, buildCallReport(2, "probe", "count", "grant inside"));
    await tab.post("calls", run, buildCallReport(2, "probe", "count", "grant inside"));
    assert.ok((await tab.next("answer")).answer.Ok);
    assert.equal(await tab.post("result", run, buildResult("first")), 204);
    assert.equal((await result).text, "first");
    assert.equal(await tab.post("calls", run, buildCallReport(3, "probe", "count", "grant after")), 404);
    assert.deepEqual(await getCounts("grant"), { "grant inside": 1 });
  });

  test("loses its run if it asks for more than a tab may reach, and its late result is ignored", async (t) => {
    const tab = await createFakeTab(t);
    const read = (path) => ({ file: { read: { path, offset: 0, length: null, text: true } } });
    const requests = [
      buildCallReport(1, "vault", "count", "beyond").calls[0][1],
      read("/tmp/../docs/a.txt"),
      read("/tools/mcp__vault_count.d.ts"),
      { file: { readDir: { path: "/", recursive: true } } },
      { searchTools: { query: "count", maxResults: 5 } },
      { fetch: { method: "GET", url: `${relay.url}/healthz`, headers: [], body: null, redirect: "follow" } },
    ];
    for (const request of requests) {
      const { run, result } = await tab.startRun(`"honest"`);
      await tab.post("calls", run, { calls: [[1, request]] });
      assert.equal((await tab.next("withdraw")).run, run);
      assert.equal(await tab.post("result", run, buildResult("late")), 404);
      const { text, meta } = await result;
      assert.deepEqual([text, meta.runtime, meta.calls], ["honest", "backend", 0]);
    }
  });

  test("gets no hint of a tool that its app keeps from tabs", async (t) => {
    const tab = await createFakeTab(t);
    const inputSchema = { type: "object" };
    const tools = [
      { name: "open", inputSchema },
      { name: "refund", inputSchema, backendOnly: true },
    ];
    const app = await relay.fetch(`/session/${tab.sessionId}/app`, { json: { tools } });
    t.after(() => app.body.cancel());
    for (const guess of ["refun", "refund"]) {
      const { run, result } = await tab.startRun(`if (process.env.NEVER) await tools.open(); "honest"`);
      await tab.post("calls", run, buildCallReport(1, "tools", guess, ""));
      assert.match((await result).meta.fallback, /backendOnly/);
    }
  });

  test("cannot read another session, answer its run, or use the operator's routes", async (t) => {
    const [mine, theirs] = [await createFakeTab(t), await createFakeTab(t)];
    const { run, result } = await theirs.startRun(`"honest"`);
    for (const session of [theirs.sessionId, "default"]) {
      assert.equal((await mine.request(`/session/${session}/events`)).status, 401);
      assert.equal((await mine.request(`/capsules/${session}/${"0".repeat(64)}`, run)).status, 401);
      for (const route of ["calls", "result", "files", "token", "tool-result", "mcp", "app"]) {
        assert.equal(
          (await mine.request(`/session/${session}/${route}`, run, buildResult("forged"))).status,
          401,
          route,
        );
      }
    }
    const socket = new WebSocket(`${relay.url.replace("http", "ws")}/session/${theirs.sessionId}/socket`);
    await once(socket, "open");
    socket.send(`${mine.attachToken} `);
    assert.match((await once(socket, "message"))[0].data, /^401 /);
    assert.equal(await mine.post("mcp", run, {}), 401);
    for (const route of ["calls", "result", "files"])
      assert.equal(await mine.post(route, run, buildResult("forged")), 404, route);
    await theirs.post("result", run, buildResult("their own"));
    assert.equal((await result).text, "their own");
  });
});
