// How time grows with the number of calls and the size of a result, for each kind of upstream.
import assert from "node:assert/strict";
import { startSdk } from "../candidates.mjs";
import { appendNonce, measureLatency, printTable, formatRatio } from "../measure.mjs";
import { startHttpUpstream, withProject } from "../setup.mjs";
import { ROWS, sequentialCalls, parallelCalls, largeResult, generateRows } from "../workloads.mjs";

const withSideEffects = (workload) => ({ ...workload, js: workload.js.replace("up.add", "up.store") });

const pairs = {
  "100 calls in sequence": [sequentialCalls(100), sequentialCalls(1000)],
  "100 calls at once": [parallelCalls(100), parallelCalls(1000)],
  "100 side effects in sequence": [100, 1000].map(sequentialCalls).map(withSideEffects),
  "100 side effects at once": [100, 1000].map(parallelCalls).map(withSideEffects),
  "a 0.5 MB result": [largeResult(ROWS / 10), largeResult(ROWS)],
};

async function overStdio(project) {
  const agent = await project.connectStdio();
  return async ({ js }, n) => JSON.parse(await agent.runOrThrow(appendNonce(js, n)));
}

const upstreams = {
  stdio: overStdio,
  async HTTP(project) {
    project.write("1mcp.config.json", { mcps: [{ name: "up", url: await startHttpUpstream(project) }] });
    return overStdio(project);
  },
  async "the SDK's local tools"(project) {
    const cachedRows = {};
    const tools = {
      add: { execute: ({ a, b }) => ({ sum: a + b }) },
      store: { execute: ({ a, b }) => ({ sum: a + b }) },
      rows: { execute: ({ count }) => (cachedRows[count] ??= generateRows(count)) },
    };
    const { run } = await startSdk(project, tools);
    return ({ js }, n) => run({ js: js.replaceAll("up.", "tools.") }, n);
  },
};

export default async function () {
  const lines = [];
  for (const [upstream, start] of Object.entries(upstreams)) {
    await withProject({}, async (project) => {
      const run = await start(project);
      const time = (workload) =>
        measureLatency(
          (n) => run(workload, n),
          (value, n) => assert.deepEqual(value, [workload.expected, n]),
          { ms: 900 },
        );
      for (const [name, [small, big]] of Object.entries(pairs)) {
        const [once, tenfold] = [await time(small), await time(big)];
        lines.push([`${upstream}: ${name}`, once, tenfold, formatRatio(tenfold.median / once.median)]);
      }
    });
  }
  printTable(["ms: median (p99)", "as named", "ten times that", "growth"], lines);
}
