// A tab against its floors, in Chromium: a plain Web Worker, a bare WebSocket, the backend and a slow link.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocketServer } from "ws";
import { Browser } from "../../tests/harness/browser.mjs";
import { startProxy, startSlowLink } from "../../tests/harness/proxy.mjs";
import { ROOT, waitUntil } from "../../tests/harness/relay.mjs";
import { formatRatio, printTable, summarize } from "../measure.mjs";
import { serve, withProject } from "../setup.mjs";
import { offloadBodies, sequentialCalls } from "../workloads.mjs";

const DELAY_MS = 50;
/** A tab starts its next workers in this pause. */
const PAUSE_MS = 250;
const readLibrary = (path) => readFileSync(join(ROOT, "target/offload/node_modules", path), "utf8");

/** Runs each of `steps` in turn, `count` times after a warm-up. Returns their median times, and checks that they agree. */
async function measureInterleaved(steps, count) {
  const durations = steps.map(() => []);
  for (let round = 0; round <= count; round++) {
    const values = [];
    for (const [index, step] of steps.entries()) {
      await sleep(PAUSE_MS);
      const { ms, value } = await step();
      values.push(value);
      if (round > 0) durations[index].push(ms);
    }
    assert.equal(new Set(values).size, 1, String(values));
  }
  return durations.map((each) => summarize(each).median);
}

/** The time is the relay's own, from the script's arrival to its result. */
async function timeRun({ agent }, code, { runtime = "browser", expected = {} } = {}) {
  const { text, meta, isError } = await agent.run(code, { runtime });
  assert.ok(!isError, text);
  assert.partialDeepStrictEqual(meta, expected);
  return { ms: meta.durationMs, value: text };
}

/** Times `body` in a new worker that has already started. It evaluates `library` first, as a run does its packages. */
const timePlainWorker = ({ page }, body, library = "") =>
  page.evaluate(
    async ([source, prelude]) => {
      const script = `onmessage = async ({ data }) => { (0, eval)(data); postMessage(String(await (async () => { ${source} })())) }; postMessage(0)`;
      const worker = new Worker(URL.createObjectURL(new Blob([script])));
      const receive = () =>
        new Promise((resolve) => worker.addEventListener("message", ({ data }) => resolve(data), { once: true }));
      await receive();
      const startTime = performance.now();
      worker.postMessage(prelude, []);
      const value = await receive();
      worker.terminate();
      return { ms: performance.now() - startTime, value };
    },
    [body, library],
  );

async function openTab(relay, browser, engine, link = relay) {
  const page = await browser.openSite(link, { policy: "" });
  const session = await page.evaluate(
    (options) => {
      const change = { execute: ({ count }) => count + 1 };
      return window.attach({ ...options, tools: { change, read: { ...change, annotations: { readOnlyHint: true } } } });
    },
    { engine },
  );
  return { page, agent: await relay.connectAgent({ session }) };
}

async function measureCompute(native, quickjs) {
  const rows = [];
  for (const [name, body] of Object.entries(offloadBodies)) {
    const [code, library] =
      name === "SheetJS"
        ? [`import * as XLSX from "xlsx"; ${body}`, readLibrary("xlsx/dist/xlsx.mini.min.js")]
        : [body];
    const steps = [
      () => timePlainWorker(native, body, library),
      () => timeRun(native, code, { expected: { engine: "native" } }),
    ];
    const [plainMs, nativeMs] = await measureInterleaved(steps, 7);
    const [quickjsMs] = await measureInterleaved([() => timeRun(quickjs, code)], 1);
    rows.push([name, plainMs, nativeMs, formatRatio(nativeMs / plainMs), quickjsMs]);
  }
  printTable(["compute, ms", "plain Worker", "native", "native ÷ plain", "QuickJS"], rows);
}

async function measureCsv(tab) {
  await tab.page.evaluate(async () => {
    const block = Array.from(
      { length: 15_000 },
      (_, id) =>
        `${id},2026-03-${10 + (id % 19)},region ${id % 12},"Customer ${id}, Ltd",product ${id % 97},${id % 1000}\n`,
    ).join("");
    const file = new Blob([
      "id,date,region,customer,product,amount\n",
      ...Array(Math.ceil(200e6 / block.length)).fill(block),
    ]);
    await window.client.local.write("large.csv", file);
    const handle = await (await navigator.storage.getDirectory()).getFileHandle("large.csv", { create: true });
    await file.stream().pipeTo(await handle.createWritable());
  });
  const addRow = "totals.set(row.region, (totals.get(row.region) ?? 0) + Number(row.amount))";
  const papaparse = `const totals = new Map();
    const file = await (await (await navigator.storage.getDirectory()).getFileHandle("large.csv")).getFile();
    await new Promise((complete) => Papa.parse(file, { header: true, skipEmptyLines: true, chunkSize: 1 << 20, complete, chunk({ data }) { for (const row of data) ${addRow} } }));
    return totals.get("region 3")`;
  const code = `const totals = new Map(); for await (const row of fs.csv("/local/large.csv")) ${addRow}; return totals.get("region 3")`;
  const [plainMs, nativeMs] = await measureInterleaved(
    [() => timePlainWorker(tab, papaparse, readLibrary("papaparse/papaparse.min.js")), () => timeRun(tab, code)],
    3,
  );
  printTable(
    ["totalling a 200 MB CSV, ms", "papaparse in a plain Worker", "`fs.csv`, native", "times as fast"],
    [["six columns, one quoted", plainMs, nativeMs, formatRatio(plainMs / nativeMs)]],
  );
}

async function measureCalls(tabs, cleanup) {
  const { js, expected } = sequentialCalls(100);
  const echo = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  cleanup.after(() => echo.close());
  await new Promise((resolve) =>
    echo.on("listening", resolve).on("connection", (socket) => socket.on("message", (data) => socket.send(data))),
  );
  const roundTrips = `const socket = new WebSocket("ws://127.0.0.1:${echo.address().port}");
    await new Promise((resolve) => (socket.onopen = resolve));
    const startTime = performance.now();
    for (let index = 0; index < 100; index++) await new Promise((resolve) => ((socket.onmessage = resolve), socket.send("call")));
    return performance.now() - startTime`;
  const [socketMs, backendMs, ...tabMs] = await measureInterleaved(
    [
      async () => ({ ms: Number((await timePlainWorker(tabs.native, roundTrips)).value), value: String(expected) }),
      () => timeRun(tabs.native, js, { runtime: "backend" }),
      ...Object.values(tabs).map((tab) => () => timeRun(tab, js)),
    ],
    31,
  );
  const rows = Object.keys(tabs).map((engine, index) => [
    engine,
    socketMs,
    backendMs,
    tabMs[index],
    formatRatio(tabMs[index] / (socketMs + backendMs)),
  ]);
  printTable(["100 chained calls, ms", "100 WebSocket round trips", "backend", "tab", "tab ÷ their sum"], rows);
}

async function measureWrite(tabs) {
  const code = `await write("/large.bin", new Uint8Array(100e6).fill(1 + Math.random() * 200))`;
  const steps = [
    () => timeRun(tabs.native, code, { runtime: "backend" }),
    ...Object.values(tabs).map((tab) => () => timeRun(tab, code)),
  ];
  const [backendMs, ...tabMs] = await measureInterleaved(steps, 3);
  printTable(
    ["writing 100 MB, ms", "backend", "tab", "tab ÷ backend"],
    Object.keys(tabs).map((engine, index) => [engine, backendMs, tabMs[index], formatRatio(tabMs[index] / backendMs)]),
  );
}

async function measureSlowLink(tab) {
  const chainPageTool = (name) =>
    `let count = 0; while (count < 20) count = await tools.${name}({ count }); return count`;
  const rows = [];
  for (const [name, code, runtime] of [
    ["20 page tools with side effects", chainPageTool("change"), "browser"],
    ["20 read-only page tools", chainPageTool("read"), "browser"],
    ["20 server tools", sequentialCalls(20).js, "backend"],
  ]) {
    const [ms] = await measureInterleaved([() => timeRun(tab, code, { runtime: "auto", expected: { runtime } })], 3);
    rows.push([name, ms, ms / (2 * DELAY_MS), runtime]);
  }
  printTable([`a chain in \`auto\`, ${DELAY_MS} ms each way`, "ms", "÷ a round trip", "finished on"], rows);
}

async function measureFirstLoad(relay, browser, cleanup) {
  async function measureFile(path, encoding) {
    // The relay does not compress for a loopback name.
    const headers = { host: "1mcp.test", "accept-encoding": encoding };
    const download = async () => {
      const response = await new Promise((resolve) => get(relay.url + path, { headers }, resolve));
      const { length } = await buffer(response);
      return response.headers["content-encoding"] === encoding && length;
    };
    return waitUntil(download, `${path} in ${encoding}`, 300_000);
  }
  const rows = [];
  for (const engine of ["quickjs", "native"]) {
    const proxy = await startProxy(cleanup, relay);
    const tab = await openTab(relay, browser, engine, proxy);
    await timeRun(tab, "1", { expected: { engine } });
    const paths = [...new Set(proxy.paths)].filter((path) => !path.startsWith("/session"));
    const measureTotal = async (encoding) =>
      (await Promise.all(paths.map((path) => measureFile(path, encoding)))).reduce((sum, size) => sum + size) / 1e6;
    rows.push([engine, await measureTotal("gzip"), await measureTotal("br")]);
    await tab.page.close();
  }
  printTable(["first load, MB", "gzip", "Brotli"], rows);
}

const CONFIG = {
  npm: { dependencies: { xlsx: "0.18.5" } },
  policy: { limits: { timeoutMs: 120_000, memMb: 512 } },
  relay: { allowedHosts: ["1mcp.test"] },
};

export default () =>
  withProject(CONFIG, async (project) => {
    const [relay, browser] = await Promise.all([
      serve(project),
      Browser.launch("uninstrumentedChromium", project, { isPersistent: true }),
    ]);
    const cleanup = { after: (callback) => project.defer(callback) };
    const tabs = { native: await openTab(relay, browser, "native"), quickjs: await openTab(relay, browser, "quickjs") };
    const parts = {
      compute: () => measureCompute(tabs.native, tabs.quickjs),
      csv: () => measureCsv(tabs.native),
      calls: () => measureCalls(tabs, cleanup),
      write: () => measureWrite(tabs),
      link: async () =>
        measureSlowLink(await openTab(relay, browser, "native", await startSlowLink(cleanup, relay, DELAY_MS))),
      load: () => measureFirstLoad(relay, browser, cleanup),
    };
    for (const name of process.env.ONEMCP_BENCH_PARTS?.split(",") ?? Object.keys(parts)) await parts[name]();
  });
