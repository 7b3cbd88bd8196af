// Measures one candidate in its own process, so that none inherits another's heap. Sends the parent `{workload,
// result}` for each workload. A string result describes a failure.
import assert from "node:assert/strict";
import { candidates } from "./candidates.mjs";
import { measureThroughput, measureLatency } from "./measure.mjs";
import { withProject } from "./setup.mjs";
import { callWorkloads, getComputeWorkloads, emptyScript } from "./workloads.mjs";

const CLIENTS = 64;
const { kind, tables, start } = candidates[process.argv[2]];
const check =
  ({ expected }) =>
  (value, n) =>
    assert.deepEqual(value, [expected, n]);

async function report(workload, measurement) {
  const result = await measurement.catch((error) => `failed: ${error.message.split("\n")[0].slice(0, 80)}`);
  await new Promise((sent) => process.send({ workload, result }, sent));
}

await withProject({}, async (project) => {
  const { run, clients = (count) => Array(count).fill(run) } = await start(project);
  const workloads = {
    ...(tables.includes("calls") && callWorkloads),
    ...(tables.includes("compute") && getComputeWorkloads()),
  };
  for (const [name, workload] of Object.entries(workloads)) {
    if (workload.js.includes(".raw(") && kind !== "1mcp") continue;
    // Node takes a few thousand calls to compile its client.
    await report(
      name,
      measureLatency((n) => run(workload, n), check(workload), workload === emptyScript ? { warmupMs: 6000 } : {}),
    );
  }
  if (tables.includes("rate"))
    await report(
      "rate",
      measureThroughput(
        (await clients(CLIENTS)).map((runClient) => (n) => runClient(emptyScript, n)),
        check(emptyScript),
      ),
    );
});
process.exit();
