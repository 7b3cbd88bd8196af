// Seeded trials that cut a run at a random point and then continue it. `ONEMCP_TRIALS=1000` runs the full number.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Browser } from "../harness/browser.mjs";
import { blockFileWrites, createLedgerProject, range } from "../harness/ledger.mjs";
import { createRandom, waitUntil } from "../harness/relay.mjs";

const TRIAL_COUNT = Number(process.env.ONEMCP_TRIALS ?? 18);
/** Each lane has its own relay or cluster. */
const LANE_COUNT = Number(process.env.ONEMCP_TRIAL_LANES ?? 1);
const STEP_COUNT = 8;
const CUTS = ["tool error", "timeout", "disconnect", "closed tab", "kill -9", "full disk"];
const EXPECTED = JSON.stringify([String(STEP_COUNT), range(STEP_COUNT).join(""), ["count", "log"]]);

/** Every side effect depends on the seed and the clock. The script cannot end while its gate is held. */
const buildScript = (name, width) => `
  await write("/d/count", "0");
  for (let start = 0; start < ${STEP_COUNT}; start += ${width}) {
    const steps = Array.from({ length: ${width} }, (_, index) => start + index);
    const send = (step) => ledger.send({ key: "${name}-" + step, nonce: Math.random(), at: Date.now(), ms: step % 3 });
    await Promise.all([ledger.read({}), ...steps.map(send)]);
    for (const step of steps) {
      await write("/d/log", String(step), { mode: "append" });
      await write("/d/next", String(Number(await read("/d/count")) + 1));
      await fs.rename("/d/next", "/d/count");
    }
  }
  await ledger.read({ key: "${name}-gate" });
  return [await read("/d/count"), await read("/d/log"), await fs.readdir("/d")]`;

class Lane {
  static async start(t) {
    const project = createLedgerProject(t);
    const [relay, browser] = await Promise.all([project.serve(), Browser.launch("chromium", project)]);
    return Object.assign(new Lane(), { project, relay, browser });
  }

  get owner() {
    return this.relay.replicas?.[0] ?? this.relay;
  }

  async killOwner() {
    if (this.relay.replicas) return this.relay.replace(0);
    await this.relay.stop("SIGKILL");
    this.relay = await this.project.serveSingleRelay({ port: this.relay.port });
  }

  /** Returns "complete", or "unknown" if the run ends by naming a call whose outcome is unknown. */
  async runTrial(index) {
    const { project } = this;
    const random = createRandom(1 + index * 7919);
    const pick = (count) => Math.floor(random() * count);
    const [cut, name, width] = [CUTS[index % CUTS.length], `t${index}`, 2 ** pick(3)];
    const [cutKey, usesTab] = [`${name}-${pick(STEP_COUNT)}`, cut === "closed tab" || pick(4) === 0];
    const credentials = await this.owner.createAppSession();
    const page = usesTab ? (await this.browser.openVisitorTab(this.relay, credentials)).page : undefined;
    const agent = await this.relay.connectAgent({
      session: credentials.sessionId,
      modern: cut !== "disconnect" || pick(2) === 0,
    });
    const [code, abort, repairs] = [
      buildScript(name, width),
      new AbortController(),
      [project.inject("hold", `${name}-gate`)],
    ];
    if (cut === "tool error") repairs.push(project.inject("fail", cutKey));
    const input = cut === "timeout" ? { policy: { limits: { timeoutMs: 1 + pick(80) } } } : {};
    const running = agent.run(code, input, { signal: abort.signal }).catch(() => undefined);
    if (cut !== "tool error" && cut !== "timeout") {
      await waitUntil(() => project.readKeys().includes(cutKey), cutKey, 60_000, 1);
      await sleep(pick(15));
      if (cut === "disconnect") abort.abort();
      if (cut === "closed tab") await page.close();
      if (cut === "kill -9") await this.killOwner();
      if (cut === "full disk") repairs.push(blockFileWrites(this.owner.child.pid));
      // The relay must see a cancellation before the run can end, or its reply would count as delivered.
      if (cut === "disconnect") await waitUntil(async () => (await agent.run("1")).content.length > 1, "the notice");
      repairs[0]();
    }
    let reply = await running;
    repairs.forEach((repair) => repair());
    for (let attempt = 0; attempt < 3 && reply?.meta?.status !== "succeeded"; attempt++) {
      const next = reply?.meta ? { resume: reply.meta.run, policy: {} } : { code };
      reply = await waitUntil(() => agent.call("run_js", next).catch(() => undefined), "the relay to answer");
    }
    await Promise.all([page?.close(), agent.client.close()]);
    const keys = project.readKeys().filter((key) => key.startsWith(`${name}-`));
    const [text, context] = [reply.content.at(-1).text, `trial ${index}, ${cut}: ${reply.text}`];
    assert.equal(new Set(keys).size, keys.length, context);
    if (text.startsWith(`OutcomeUnknownError: ledger.send({"key":"${name}-`)) return "unknown";
    assert.deepEqual([text, keys.length], [EXPECTED, STEP_COUNT], context);
    return "complete";
  }
}

test(`${TRIAL_COUNT} runs that are cut and continued repeat no side effect`, { timeout: Infinity }, async (t) => {
  const counts = {};
  let next = 0;
  const runLane = async () => {
    const lane = await Lane.start(t);
    while (next < TRIAL_COUNT) {
      const index = next++;
      const label = `${CUTS[index % CUTS.length]}, ${await lane.runTrial(index)}`;
      counts[label] = (counts[label] ?? 0) + 1;
    }
  };
  await Promise.all(range(LANE_COUNT).map(runLane));
  t.diagnostic(JSON.stringify(counts));
  assert.equal(counts["tool error, unknown"] ?? counts["closed tab, unknown"], undefined);
});
