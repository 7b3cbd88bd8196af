// Mixed runs over 200 sessions, with upstreams killed along the way. It checks every result, and fails if the
// relay's memory or descriptors grow. Usage: ONEMCP_BIN=target/release/1mcp node tests/soak.mjs [RUNS]
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { Project, servers } from "./harness/relay.mjs";

const RUNS = Number(process.argv[2] ?? 100_000);
assert.ok(Number.isInteger(RUNS) && RUNS >= 1000, "RUNS is a whole number, 1000 or more");
const [SESSIONS, APP_SESSIONS, CONCURRENCY, SAMPLES] = [200, 20, 16, 20];
const KILL_EVERY = Math.ceil(RUNS / 10);
/** The console's history is small here, so that it is full before memory is first compared. */
const CONFIG = {
  mcps: [
    { ...servers.probe, shared: true },
    { ...servers.probe, name: "steady", env: { ROLE: "steady" }, shared: true },
  ],
  relay: { historyRuns: 100 },
};

const expectResult = (code, expected) => ({
  code,
  check: (reply) => assert.deepEqual([reply.exitCode, reply.text], [0, expected]),
});
const expectFailure = (code, exitCode, pattern, limits) => ({
  code,
  policy: { limits },
  check: (reply) => assert.ok(reply.exitCode === exitCode && pattern.test(reply.text), reply.text),
});
/** A call to the server that gets killed may fail, but only by saying so. */
const allowUpstreamError = ({ code, check }) => ({
  code,
  check: (reply) =>
    reply.exitCode === 1 && reply.text.startsWith("UpstreamError") ? totals.interrupted++ : check(reply),
});

/** The kinds of run, each with its weight. `marker` belongs to one run alone. */
const KINDS = [
  [
    20,
    (marker) =>
      expectResult(
        `const seen: string = typeof left; globalThis.left = 1; return seen + "${marker}"`,
        `undefined${marker}`,
      ),
  ],
  [
    20,
    (marker, session) => {
      const last = session.last;
      session.last = marker;
      return expectResult(
        `const last = await read("/last").catch(() => "none"); await write("/last", "${marker}"); return last`,
        last,
      );
    },
  ],
  [20, (marker) => allowUpstreamError(expectResult(`(await probe.echo({ mark: "${marker}" })).mark`, marker))],
  [10, (marker) => allowUpstreamError(expectResult(`(await probe.wait({ ms: 2, value: "${marker}" })).value`, marker))],
  [
    10,
    (marker) =>
      expectResult(
        `(await Promise.all([0, 1, 2].map((n) => steady.echo({ n: "${marker}" + n })))).map((one) => one.n).join()`,
        `${marker}0,${marker}1,${marker}2`,
      ),
  ],
  [
    5,
    (marker) =>
      expectResult(
        `console.log("${marker}"); await new Promise((wake) => setTimeout(wake, 1)); steady.wait({ ms: 20 }); return 1`,
        `${marker}\n1`,
      ),
  ],
  [
    5,
    (marker) =>
      expectFailure(
        `await steady.fail({ message: "${marker}" })`,
        1,
        new RegExp(`^ToolError: steady.fail failed: ${marker}\n`),
      ),
  ],
  [4, (marker) => expectFailure(`throw new RangeError("${marker}")`, 1, new RegExp(`^RangeError: ${marker}\n`))],
  [3, (marker) => expectFailure(`let ${marker} = = 1`, 1, new RegExp(`^SyntaxError[^]*${marker}`))],
  [1, () => expectResult(`(await steady.big({ bytes: 200_000 })).length`, "200000")],
  [1, () => expectFailure(`const all = []; for (;;) all.push(new Uint8Array(1 << 20))`, 137, /memMb/, { memMb: 8 })],
  [1, () => expectFailure(`for (;;);`, 124, /timeoutMs/, { timeoutMs: 5 })],
].flatMap(([weight, createCase]) => Array(weight).fill(createCase));

const totals = { started: 0, interrupted: 0, kills: 0 };
const samples = [];
const project = new Project(CONFIG, { env: { ONEMCP_LOG: "warn" } });

/** One stateless `tools/call`. The official client would cost more than the relay does. */
async function run(relay, session, input) {
  const json = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "run_js", arguments: input } };
  const response = await relay.fetch(`/session/${session.id}/mcp`, {
    json,
    headers: { accept: "application/json, text/event-stream" },
  });
  const { result } = await response.json();
  return { ...result["_meta"]["onemcp/run"], text: result.content[0].text };
}

function recordSample({ pid }) {
  const memoryMb = Math.round(execFileSync("ps", ["-o", "rss=", "-p", pid]) / 1024);
  const open =
    process.platform === "linux"
      ? readdirSync(`/proc/${pid}/fd`)
      : String(execFileSync("lsof", ["-p", pid])).split("\n");
  samples.push({ memoryMb, descriptors: open.length });
  console.log(
    [totals.started, performance.now() / 1000, memoryMb, open.length].map((n) => n.toFixed(0).padStart(12)).join(""),
  );
}

/** Runs in `sessions` round-robin, so that each has one run at a time and its file's content is known. */
async function runWorker(relay, sessions) {
  for (let iteration = 0; totals.started < RUNS; iteration++) {
    const [number, session] = [++totals.started, sessions[iteration % sessions.length]];
    if (number % Math.floor(RUNS / SAMPLES) === 0) recordSample(relay.child);
    if (number % KILL_EVERY === KILL_EVERY >> 1) {
      const { exitCode, text } = await run(relay, session, { code: "(await probe.state()).pid" });
      if (exitCode === 0) totals.kills += process.kill(Number(text), "SIGKILL");
    }
    const { check, ...input } = KINDS[(number * 37) % KINDS.length](`m${number}x`, session);
    const reply = await run(relay, session, input);
    assert.equal(reply.session, session.id);
    check(reply);
  }
}

try {
  const relay = await project.serveSingleRelay();
  const sessions = [];
  for (let n = 0; n < SESSIONS; n++)
    sessions.push({ id: n < APP_SESSIONS ? (await relay.createAppSession()).sessionId : `soak-${n}`, last: "none" });
  // The relay keeps a bounded number of instances' pages for reuse. Filling them now keeps that from looking like growth.
  const large = { code: "globalThis.held = new Uint8Array(8 << 20).fill(1); await steady.wait({ ms: 200 })" };
  await Promise.all(sessions.slice(0, 2 * CONCURRENCY).map((session) => run(relay, session, large)));
  console.log(["runs", "seconds", "memory (MB)", "descriptors"].map((title) => title.padStart(12)).join(""));
  await Promise.all(
    Array.from({ length: CONCURRENCY }, (_, worker) =>
      runWorker(
        relay,
        sessions.filter((__, n) => n % CONCURRENCY === worker),
      ),
    ),
  );
  console.log(`${RUNS} runs checked. ${totals.kills} upstreams were killed, which failed ${totals.interrupted} runs.`);

  assert.ok(totals.kills > 0 && totals.interrupted < RUNS / 4, "the killed server must come back");
  // Compares the minimum of each quarter, since a sample can fall in the middle of a large run.
  const getQuarterMinimum = (key, quarter) =>
    Math.min(
      ...samples
        .slice((quarter * SAMPLES) / 4)
        .slice(0, SAMPLES / 4)
        .map((entry) => entry[key]),
    );
  assert.ok(getQuarterMinimum("memoryMb", 3) <= getQuarterMinimum("memoryMb", 1) * 1.1 + 10, "memory grew");
  assert.ok(
    getQuarterMinimum("descriptors", 3) <= getQuarterMinimum("descriptors", 1) + CONCURRENCY,
    "descriptors grew",
  );
} finally {
  await project.close();
}
