// Search with the models, on the published catalogs in ONEMCP_CATALOGS: indexing, the runs beside it, and warm searches.
import assert from "node:assert/strict";
import {
  copyModels,
  createListingProject,
  loadPublishedCatalogs,
  readIndexingMs,
  readQuerySet,
  repeatCatalogs,
  waitForServers,
} from "../../tests/e2e/catalog/listings.mjs";
import { waitUntil } from "../../tests/harness/relay.mjs";
import { measureLatency, printTable, readResidentKb, summarize } from "../measure.mjs";

const TIMEOUT_MS = 900_000;

/** Starts a relay, and waits until it has listed every server. It has then begun to index. */
async function startRelay(project, catalogs) {
  const relay = await project.serveSingleRelay({ env: { HF_HUB_OFFLINE: "" } });
  const agent = await relay.connectAgent();
  await waitForServers(agent, catalogs);
  await agent.call("search", { pattern: "start the index" });
  return { relay, agent };
}

async function measureCatalogs(catalogs, downloaded) {
  const project = createListingProject(catalogs);
  try {
    copyModels(downloaded, project);
    const { relay, agent } = await startRelay(project, catalogs);
    const durations = [];
    const timeRun = async () => {
      const startTime = performance.now();
      assert.equal(await agent.runOrThrow("1"), "1");
      durations.push(performance.now() - startTime);
    };
    await waitUntil(async () => (await timeRun(), readIndexingMs(relay, catalogs)), "the index", TIMEOUT_MS);
    const durationsWhileIndexing = durations.splice(0);
    await waitUntil(async () => (await timeRun(), durations.length >= 300));
    const queries = readQuerySet("tuning");
    const search = await measureLatency(
      (n) => agent.call("search", { pattern: queries[n % queries.length].query }),
      ({ isError }) => assert.ok(!isError),
      { ms: 5000 },
    );
    return {
      tools: Object.values(catalogs).flat().length,
      "indexing them all, s": readIndexingMs(relay, catalogs) / 1000,
      "an empty run meanwhile": summarize(durationsWhileIndexing),
      "an empty run afterwards": summarize(durations),
      "a warm search": search,
      "resident MB": readResidentKb(relay.child.pid) / 1024,
    };
  } finally {
    await project.close();
  }
}

export default async function () {
  const published = loadPublishedCatalogs();
  if (!published) return console.log("\nSkipped: ONEMCP_CATALOGS is not set.");
  const downloaded = createListingProject(published);
  try {
    const { relay } = await startRelay(downloaded, published);
    await waitUntil(() => readIndexingMs(relay, published), "the models", TIMEOUT_MS);
    await relay.stop();
    const columns = [];
    for (const catalogs of [published, repeatCatalogs(published, 5000)])
      columns.push(await measureCatalogs(catalogs, downloaded));
    const rows = Object.keys(columns[0]).map((name) => [name, ...columns.map((column) => column[name])]);
    printTable(["over HTTP, ms: median (p99)", "published", "repeated"], rows);
  } finally {
    await downloaded.close();
  }
}
