// The process's peak memory under a 1 GB budget, for loads that need much more.
import assert from "node:assert/strict";
import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { TOKEN, servers } from "../../tests/harness/relay.mjs";
import { printTable, readResidentKb } from "../measure.mjs";
import { serve, withProject } from "../setup.mjs";

const CONFIG = { mcps: [{ ...servers.probe, shared: true }], relay: { maxMemoryMb: 1024 } };
const REJECTION = /relay\.maxMemoryMb|JSON values, the limit/;
const UPLOAD_BYTES = 47e6;

/** Runs `code` in `count` sessions at once. Each outcome is true for the `expected` result, or false for a rejection. */
async function runInSessions(relay, count, code, expected) {
  const agents = await Promise.all(Array.from({ length: count }, (_, n) => relay.connectAgent({ session: `s${n}` })));
  const results = await Promise.all(agents.map((agent) => agent.run(code)));
  return results.map(({ text }) => text === String(expected) || (assert.match(text, REJECTION), false));
}

const sumLengths = (count, bytes, keepsResults) => `
  const calls = Array.from({ length: ${count} }, () => probe.big({ bytes: ${bytes} }));
  const results = await Promise.all(calls${keepsResults ? "" : ".splice(0).map((call) => call.then(({ length }) => ({ length })))"});
  return results.reduce((sum, { length }) => sum + length, 0)`;

/** Sends all but the end of a request, and finishes it after 12 seconds. */
function uploadSlowly(relay) {
  const body = Buffer.from('{"jsonrpc":"2.0","id":1,"method":"ping"}'.padStart(UPLOAD_BYTES));
  const headers = {
    authorization: `Bearer ${TOKEN}`,
    accept: "application/json, text/event-stream",
    "content-type": "application/json",
    "content-length": UPLOAD_BYTES,
  };
  return new Promise((resolve, reject) => {
    const upload = request(`${relay.url}/mcp`, { method: "POST", headers }, ({ statusCode }) =>
      [200, 503].includes(statusCode) ? resolve(statusCode === 200) : reject(new Error(`status ${statusCode}`)),
    );
    upload.on("error", reject).write(body.subarray(0, -1));
    sleep(12_000).then(() => upload.end(body.subarray(-1)));
  });
}

async function sendManyArguments(relay) {
  const agent = await relay.connectAgent();
  await assert.rejects(agent.run("1", { args: Array.from({ length: 1e7 }, () => 0) }), REJECTION);
  return [false];
}

const LOADS = {
  "24 runs that each keep eight 25 MB results": (relay) => runInSessions(relay, 24, sumLengths(8, 25e6, true), 2e8),
  "24 runs that each keep only their lengths": (relay) => runInSessions(relay, 24, sumLengths(8, 25e6, false), 2e8),
  "30 unfinished 47 MB uploads": (relay) => Promise.all(Array.from({ length: 30 }, () => uploadSlowly(relay))),
  "A request with 10 million `args`": sendManyArguments,
  "200 parallel calls of 2 MB, keeping only lengths": (relay) =>
    runInSessions(relay, 1, sumLengths(200, 2e6, false), 4e8),
};

export default async () => {
  const rows = [];
  for (const [name, applyLoad] of Object.entries(LOADS)) {
    await withProject(CONFIG, async (project) => {
      const relay = await serve(project);
      const outcomes = await applyLoad(relay);
      const successCount = outcomes.filter(Boolean).length;
      const peakMb = readResidentKb(relay.child.pid, "VmHWM") / 1024;
      rows.push([name, String(successCount), String(outcomes.length - successCount), peakMb]);
    });
  }
  printTable(["with maxMemoryMb 1,024", "succeeded", "refused", "peak MB"], rows);
};
