// What running in a tab costs and saves, in Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Browser, tabFailures } from "../../tests/harness/browser.mjs";
import { servers } from "../../tests/harness/relay.mjs";
import { readCpuMs, nextNonce, appendNonce, summarize, printTable, formatRatio } from "../measure.mjs";
import { CONFIG, serve, withProject } from "../setup.mjs";
import { emptyScript, parallelCalls } from "../workloads.mjs";

const PAUSE_MS = 20;
const heavy = { js: "const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2)); return fib(32)", expected: 2178309 };

/** The run's time as the relay measured it, which leaves out the agent's own request, as the floor does. */
async function timeRun(agent, { js, expected }, runtime = "browser") {
  const n = nextNonce();
  const { text, meta } = await agent.run(appendNonce(js, n), { runtime });
  assert.deepEqual([JSON.parse(text), meta.runtime], [[expected, n], runtime]);
  return meta.durationMs;
}

/** Returns a function that times one event out to a worker and one POST back, with nothing in between. */
async function startFloor(relay, browser) {
  let stream, answered;
  const server = createServer((request, response) => {
    response.setHeader("access-control-allow-origin", "*");
    if (request.method === "GET")
      return (stream = response).writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    request.resume().on("end", () => (response.writeHead(204).end(), answered()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  relay.project.defer(() => server.close().closeAllConnections());
  const echo = async (url) => {
    for await (const body of (await fetch(url)).body) fetch(url, { method: "POST", body });
  };
  const [page, attached] = [await browser.openSite(relay, { policy: "" }), once(server, "request")];
  const source = `(${echo})("http://127.0.0.1:${server.address().port}")`;
  await page.evaluate((text) => void (window.worker = new Worker(URL.createObjectURL(new Blob([text])))), source);
  await attached;
  return async () => {
    const startTime = performance.now();
    await new Promise((resolve) => ((answered = resolve), stream.write("data: 1\n\n")));
    return performance.now() - startTime;
  };
}

async function measureTabLatency(relay, browser) {
  const { page, agent } = await browser.openVisitorTab(relay);
  const workloads = [
    { name: "floor: an event out and a POST back", step: await startFloor(relay, browser) },
    { name: "empty script", step: () => timeRun(agent, emptyScript), base: 0 },
    { name: "empty script, with no pause before it", step: () => timeRun(agent, emptyScript), base: 0, pause: 0 },
    { name: "one call", step: () => timeRun(agent, parallelCalls(1)) },
    { name: "100 calls at once", step: () => timeRun(agent, parallelCalls(100)), base: 3 },
  ].map((workload) => ({ pause: PAUSE_MS, durations: [], ...workload }));
  // Interleaved, so that all workloads see the same noise. The first two rounds are warm-up.
  for (let round = 0; round < 10; round++) {
    for (const { step, pause, durations } of workloads) {
      for (let n = 0; n < 15; n++) {
        // An agent pauses between scripts, and the tab makes its next instance then.
        if (pause) await sleep(pause);
        const ms = await step();
        if (round >= 2) durations.push(ms);
      }
    }
  }
  const ratio = (durations, base) =>
    `${formatRatio(summarize(durations).median / summarize(workloads[base].durations).median)} ${workloads[base].name.split(":")[0]}`;
  const rows = workloads.map(({ name, durations, base }) => [
    name,
    summarize(durations),
    base === undefined ? "" : ratio(durations, base),
  ]);
  printTable(["in a tab", "ms: median (p99)", "ratio"], rows);
  await page.close();
}

async function measureRelayCpu(relay, browser) {
  const { page, agent } = await browser.openVisitorTab(relay);
  const measureCpuPerRun = async (workload, runtime, count) => {
    await timeRun(agent, workload, runtime);
    const before = readCpuMs(relay.child.pid);
    for (let n = 0; n < count; n++) await timeRun(agent, workload, runtime);
    return (readCpuMs(relay.child.pid) - before) / count;
  };
  const rows = [];
  for (const [name, workload, count] of [
    ["fib(32)", heavy, 10],
    ["an empty script", emptyScript, 200],
  ]) {
    const [backend, tab] = [
      await measureCpuPerRun(workload, "backend", count),
      await measureCpuPerRun(workload, "browser", count),
    ];
    rows.push([name, backend, tab, (100 * tab) / backend]);
  }
  printTable(["the relay's CPU, ms, for", "on the backend", "in a tab", "%"], rows);
  await page.close();
}

/** From opening a page to its first script's result. The first visit is a new browser's, with nothing cached. */
async function measurePageLoad(relay) {
  const [first, repeat] = [[], []];
  for (let n = 0; n < 3; n++) {
    const browser = await Browser.launch("chromium", relay.project);
    for (const durations of [first, repeat]) {
      const page = await browser.openSite(relay);
      const [sessionId, attachedMs] = await page.evaluate(async () => [await window.attach({}), performance.now()]);
      durations.push(attachedMs + (await timeRun(await relay.connectAgent({ session: sessionId }), emptyScript)));
      await page.close();
    }
    await browser.close();
  }
  const rows = [
    ["first visit", summarize(first).median],
    ["next visit", summarize(repeat).median],
  ];
  printTable(["from navigation to a first script's result", "ms, median of 3"], rows);
}

/** Measures the time from a tab's failure to the reply, including the replay. */
async function measureTakeover(relay, browser) {
  const [operator, rows] = [await relay.connectAgent(), []];
  for (const [kind, failTab] of Object.entries(tabFailures)) {
    const durations = [];
    for (let n = 0; n < 3; n++) {
      const [{ page, agent }, key] = [await browser.openVisitorTab(relay), `${kind} ${n}`];
      const running = agent.run(
        `console.log("begun"); while (!(await probe.counts())["${key}"]) await probe.wait({ ms: 20 })`,
      );
      await page.waitForFunction(() => window.events.some((event) => event.type === "output"));
      const startTime = performance.now();
      await failTab(page);
      await operator.runOrThrow(`probe.count({ key: "${key}" })`);
      const { meta, isError } = await running;
      durations.push(performance.now() - startTime);
      assert.deepEqual([meta.runtime, isError], ["backend", false]);
      await page.close();
    }
    rows.push([kind, summarize(durations).median, Math.max(...durations)]);
  }
  printTable(["the backend takes over after a", "ms, median of 3", "longest"], rows);
}

export default () =>
  withProject(
    { mcps: [...CONFIG.mcps, { ...servers.probe, shared: true }], browser: { servers: ["up", "probe"] } },
    async (project) => {
      const [relay, browser] = await Promise.all([serve(project), Browser.launch("chromium", project)]);
      for (const part of [measureTabLatency, measureRelayCpu, measureTakeover, measurePageLoad])
        await part(relay, browser);
    },
  );
