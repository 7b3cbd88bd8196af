// What a cluster adds to a run, and what a replica spends on a run and on an attached browser.
import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Cluster, startNats } from "../../tests/harness/cluster.mjs";
import { readCpuMs, appendNonce, readResidentKb, measureLatency, printTable } from "../measure.mjs";
import { discardLog, runConcurrently, serve, withProject } from "../setup.mjs";

const STREAMS = 10_000;
const IDLE_SECONDS = 30;
const SCRIPTS = { empty: "return 1", "writes a file": `await write("/note.txt", "hello"); return 1` };

/** Rows of a run's time, and of the CPU that it takes from `relays` and from NATS. */
async function measureScripts(name, agent, relays, store) {
  const readCpuTimes = () => [
    relays.reduce((sum, { child }) => sum + readCpuMs(child.pid), 0),
    store ? readCpuMs(store.child.pid) : 0,
  ];
  const rows = [];
  for (const [script, body] of Object.entries(SCRIPTS)) {
    const time = (ms) =>
      measureLatency(
        (n) => agent.runOrThrow(appendNonce(body, n)),
        (text, n) => assert.deepEqual(JSON.parse(text), [1, n]),
        { ms, warmupMs: 0 },
      );
    await time(700);
    const [before, measured] = [readCpuTimes(), await time(1500)];
    const [relayMs, natsMs] = readCpuTimes().map((after, index) => (after - before[index]) / measured.count);
    rows.push([`${name}: ${script}`, measured, relayMs, store && natsMs]);
  }
  return rows;
}

async function measureRunLatency(project) {
  const [single, cluster] = [await serve(project), await Cluster.start(project)];
  const [replicas, [store]] = [cluster.replicas.map(discardLog), project.nats.nodes];
  printTable(
    ["a run over HTTP", "ms: median (p99)", "relays' CPU, ms", "NATS's CPU, ms"],
    [
      ...(await measureScripts("one relay", await single.connectAgent(), [single])),
      // The first replica to be asked becomes the session's owner.
      ...(await measureScripts("the replica that owns the session", await replicas[0].connectAgent(), replicas, store)),
      ...(await measureScripts("another replica", await replicas[1].connectAgent(), replicas, store)),
      ...(await measureScripts("nginx and three replicas", await cluster.connectAgent(), replicas, store)),
    ],
  );
}

async function measureIdleStreams(project) {
  const { url, nodes } = await startNats(project);
  const relay = await serve(project, { args: ["--cluster", url] });
  const pids = [relay.child.pid, nodes[0].child.pid];
  let open = 0;
  const attach = async () => {
    const { sessionId, attachToken } = await relay.createAppSession();
    const request = get(`${relay.url}/session/${sessionId}/events`, {
      agent: false,
      headers: { authorization: `Bearer ${attachToken}` },
    });
    project.defer(() => request.destroy());
    const [response] = await once(request, "response");
    assert.equal(response.statusCode, 200);
    open++;
    response
      .resume()
      .on("error", () => {})
      .on("close", () => open--);
  };
  const [emptyKb, emptyMs] = [pids.map((pid) => readResidentKb(pid)), pids.map(readCpuMs)];
  await runConcurrently(STREAMS, attach);
  const attachedMs = pids.map(readCpuMs);
  await sleep(IDLE_SECONDS * 1000);
  assert.equal(open, STREAMS);
  printTable(
    [`${STREAMS.toLocaleString("en-US")} streams on one replica, a session each`, "replica", "NATS"],
    [
      ["KB for each", ...pids.map((pid, index) => (readResidentKb(pid) - emptyKb[index]) / STREAMS)],
      ["CPU to make and attach each, ms", ...attachedMs.map((ms, index) => (ms - emptyMs[index]) / STREAMS)],
      [
        `CPU for all while idle for ${IDLE_SECONDS} s, % of a core`,
        ...pids.map((pid, index) => (readCpuMs(pid) - attachedMs[index]) / IDLE_SECONDS / 10),
      ],
    ],
  );
}

export default async function () {
  await withProject({}, measureRunLatency);
  await withProject({}, measureIdleStreams);
}
