// An empty run beside others that spin, and beside others that wait.
import assert from "node:assert/strict";
import { waitUntil } from "../../tests/harness/relay.mjs";
import { readResidentKb, measureRuns, printTable } from "../measure.mjs";
import { serve, withProject } from "../setup.mjs";

const [SPINNING, WAITING] = [8, 1000];
const [BUSY_MS, SAMPLE] = [8000, { ms: 3000, warmupMs: 0 }];

export default () =>
  withProject({ policy: { limits: { concurrentCalls: WAITING } } }, async (project) => {
    const relay = await serve(project);
    const agent = await relay.connectAgent({ session: "quick" });
    const inFlight = async () =>
      Number((await (await relay.fetch("/metrics")).text()).match(/^onemcp_runs_in_flight (\d+)/m)[1]);
    const rows = [["nothing", await measureRuns(agent, "return 1", 1, { ms: 3000 })]];

    async function measureUnderLoad(description, count, code) {
      const others = await Promise.all(
        Array.from({ length: SPINNING }, (_, index) => relay.connectAgent({ session: `busy-${index}` })),
      );
      const before = readResidentKb(relay.child.pid, "RssAnon");
      const results = Promise.allSettled(
        Array.from({ length: count }, (_, index) => others[index % SPINNING].runOrThrow(`${code}; ${index}`)),
      );
      await waitUntil(async () => (await inFlight()) === count, `${count} runs in flight`, BUSY_MS);
      const eachKb = (readResidentKb(relay.child.pid, "RssAnon") - before) / count;
      rows.push([
        `${count.toLocaleString("en-US")} ${description}`,
        await measureRuns(agent, "return 1", 1, SAMPLE),
        eachKb,
      ]);
      assert.equal(await inFlight(), count, "the others ended before the measurement did");
      (await results).forEach(({ value, reason }, index) => assert.equal(value ?? reason, String(index)));
    }

    await measureUnderLoad(
      "scripts that spin",
      SPINNING,
      `for (const end = Date.now() + ${BUSY_MS / 2}; Date.now() < end; ) for (let i = 0; i < 1e5; i++);`,
    );
    await measureUnderLoad("runs that wait on a tool", WAITING, `await up.wait({ ms: ${BUSY_MS} })`);
    printTable(["an empty run over HTTP, beside", "ms: median (p99)", "private KB for each of the others"], rows);
  });
