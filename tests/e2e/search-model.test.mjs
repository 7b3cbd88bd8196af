// Search with sentence-embedding models from the Hugging Face hub: their download, their failures and their relevance.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { waitUntil } from "../harness/relay.mjs";
import {
  DEFAULT_MODELS,
  copyModels,
  createListingProject,
  getModelDirectory,
  loadPublishedCatalogs,
  readIndexingMs,
  readQuerySet,
  waitForServers,
} from "./catalog/listings.mjs";

/** The one model that the tests need. A mirror of the hub may lack the other. */
const [MODEL] = DEFAULT_MODELS;
const TIMEOUT_MS = 600_000;
const QUERIES_PER_RUN = 25;
const createTool = ([name, description]) => ({ name, description, inputSchema: { type: "object" } });
const TOOLS = [
  ["get_forecast", "Returns the weather of the coming days."],
  ["convert_currency", "Exchanges an amount of money at today's rate."],
  ["book_table", "Reserves seats in a restaurant."],
  ["send_invoice", "发送发票给客户"],
  ["umbrella", "Lists the subsidiaries of a holding company."],
  ...Array.from({ length: 50 }, (_, index) => [`read_register_${index}`, `Reads hardware register ${index}.`]),
].map(createTool);
/** It has no word of its tool's definition. */
const PARAPHRASE = "will it rain tomorrow";

function createSearchProject(t, catalogs = { shop: TOOLS }, config = {}, env = {}) {
  const project = createListingProject(catalogs, config);
  Object.assign(project.env, env);
  t.after(() => project.close());
  return project;
}

const search = async (agent, pattern) => (await agent.call("search", { pattern })).text;
const readSearchFindings = async (project) =>
  JSON.parse((await project.runCli(["doctor", "--json"])).stdout)
    .map(({ message }) => message)
    .filter((message) => message.startsWith("Search"))
    .join("\n");
const waitForHit = (agent, query, name) =>
  waitUntil(async () => (await search(agent, query)).includes(name), `${query} to find ${name}`, TIMEOUT_MS);

const downloaded = createListingProject({ shop: TOOLS });
downloaded.env.HF_HUB_OFFLINE = "";
after(() => downloaded.close());
let agents, models;
before(async () => {
  // Two processes of one home directory download at once.
  agents = await Promise.all([downloaded.connectStdio(), downloaded.connectStdio()]);
  await Promise.all(agents.map((agent) => waitForHit(agent, PARAPHRASE, "getForecast")));
  const isDownloading = async () => (await readSearchFindings(downloaded)).includes("until a running relay");
  await waitUntil(async () => !(await isDownloading()), "the downloads", TIMEOUT_MS, 1000);
  models = DEFAULT_MODELS.filter((model) => existsSync(join(getModelDirectory(downloaded, model), "pin.json")));
});

test("a paraphrase finds its tool from a script and a command, and doctor names the model", async () => {
  const code = `(await search("${PARAPHRASE}", { type: "tools" }))[0]`;
  assert.match(await agents[0].runOrThrow(code), /get_forecast/);
  assert.match((await downloaded.runCli(["tools", PARAPHRASE])).stdout, /getForecast/);
  assert.match(await readSearchFindings(downloaded), /uses the model sentence-transformers\/all-MiniLM-L6-v2/);
});

test("an exact name wins, Chinese is tokenised, and a query that fits no tool says so", async () => {
  assert.match(await search(agents[0], "umbrella"), /^\/\/ Lists the subsidiaries/);
  assert.match(await search(agents[0], "发票"), /^\/\/ 发送发票/);
  assert.match(await search(agents[0], "prune an apple tree"), /^No tool matches/);
});

test("with the hub unreachable, search is lexical and doctor says why", async (t) => {
  const paths = [];
  const hub = createServer((request) => paths.push(request.url) && request.socket.destroy()).listen(0, "127.0.0.1");
  await once(hub, "listening");
  t.after(() => hub.close());
  const env = { HF_HUB_OFFLINE: "", HF_ENDPOINT: `http://127.0.0.1:${hub.address().port}` };
  const project = createSearchProject(t, undefined, {}, env);
  const agent = await project.connectStdio();
  assert.match(await search(agent, "weather"), /getForecast/);
  assert.match(await search(agent, PARAPHRASE), /^No tool matches/);
  assert.match(await readSearchFindings(project), /lexical, because .* cannot be downloaded: the hub is unreachable/);
  assert.deepEqual([...new Set(paths.map((path) => path.split("/").at(-1)))], ["config.json"]);
});

test("with one default model missing, search uses the other and doctor says so", async (t) => {
  const project = createSearchProject(t);
  copyModels(downloaded, project, [MODEL]);
  const agent = await project.connectStdio();
  await waitForHit(agent, PARAPHRASE, "getForecast");
  assert.match(await search(agent, "prune an apple tree"), /^No tool matches/);
  assert.match(await readSearchFindings(project), /uses the model .*\n.*less accurate, because ibm-granite/);
});

test("a damaged model file is named by doctor, and downloaded again once the hub answers", async (t) => {
  const project = createSearchProject(t, undefined, { search: { model: MODEL } });
  copyModels(downloaded, project, [MODEL]);
  const path = join(getModelDirectory(project, MODEL), "model.safetensors");
  writeFileSync(path, readFileSync(path).fill(0, 5e7, 5e7 + 100));
  assert.match(await search(await project.connectStdio(), "weather"), /getForecast/);
  assert.match(await readSearchFindings(project), /lexical, because .*model\.safetensors is damaged/);
  project.env.HF_HUB_OFFLINE = "";
  await waitForHit(await project.connectStdio(), PARAPHRASE, "getForecast");
});

test("a damaged vector cache is computed again", async (t) => {
  const project = createSearchProject(t);
  copyModels(downloaded, project, [MODEL]);
  await project.runCli(["tools", PARAPHRASE]);
  const name = readdirSync(join(project.home, "models")).find((file) => /^vectors-2-\w+$/.test(file));
  const path = join(project.home, "models", name);
  writeFileSync(path, readFileSync(path).subarray(0, -700).fill(0, 40, 2000));
  await waitForHit(await project.connectStdio(), PARAPHRASE, "getForecast");
});

test("a small catalog or a search.model of none downloads nothing", async (t) => {
  for (const [tools, config, reason] of [
    [TOOLS.slice(0, 5), {}, /fewer than 50 tools/],
    [TOOLS, { search: { model: "none" } }, /search\.model is "none"/],
  ]) {
    const project = createSearchProject(t, { shop: tools }, config, { HF_HUB_OFFLINE: "" });
    assert.match(await search(await project.connectStdio(), "weather"), /getForecast/);
    assert.match(await readSearchFindings(project), reason);
    assert.ok(!existsSync(join(project.home, "models")));
  }
});

test("a multilingual model finds English tools for other languages", async (t) => {
  const config = { search: { model: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2" } };
  const agent = await createSearchProject(t, { shop: TOOLS.slice(0, 5) }, config, {
    HF_HUB_OFFLINE: "",
  }).connectStdio();
  await waitForHit(agent, "Regnet es morgen?", "getForecast");
  assert.match(await search(agent, "レストランを予約する"), /^\/\/ Reserves seats/);
});

/** Returns a function that counts the queries whose tool is first, and in the first five. */
async function createRelevanceMeter(t, catalogs) {
  const project = createSearchProject(t, catalogs);
  t.diagnostic(`with ${models.join(" and ")}`);
  copyModels(downloaded, project, models);
  const relay = await project.serveSingleRelay();
  const agent = await relay.connectAgent();
  await waitForServers(agent, catalogs);
  await search(agent, "start the index");
  await waitUntil(() => readIndexingMs(relay, catalogs, models), "the index", TIMEOUT_MS);
  return async (label, queries) => {
    const counts = { first: 0, firstFive: 0 };
    const code = `const ranks = [];
      for (const { query, tools } of JSON.parse(args[0])) {
        const hits = await search(query, { type: "tools", maxResults: 5 });
        ranks.push(hits.findIndex(({ server, tool }) => tools.includes(tool) || tools.includes(server + "." + tool)));
      }
      return ranks`;
    for (let start = 0; start < queries.length; start += QUERIES_PER_RUN) {
      const args = [JSON.stringify(queries.slice(start, start + QUERIES_PER_RUN))];
      for (const rank of JSON.parse(await agent.runOrThrow(code, { args }))) {
        counts.first += rank === 0;
        counts.firstFive += rank >= 0;
      }
    }
    t.diagnostic(`${label}: of ${queries.length} queries, ${JSON.stringify(counts)}`);
    return counts;
  };
}

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const { ONEMCP_QUERIES, ONEMCP_PUBLIC_QUERIES } = process.env;

test("the project's query sets do no worse than with lexical search", { skip: !ONEMCP_QUERIES }, async (t) => {
  const measure = await createRelevanceMeter(t, loadPublishedCatalogs());
  for (const [label, queries, minFirst, minFirstFive] of [
    ["reference", readJson(ONEMCP_QUERIES), 22, 23],
    ["tuning", readQuerySet("tuning"), 115, 134],
    ["held out", readQuerySet("held-out"), 30, models.length > 1 ? 42 : 40],
    ["paraphrases", readQuerySet("paraphrases"), 51, 72],
    ["tasks", readQuerySet("tasks"), 81, 117],
  ]) {
    const { first, firstFive } = await measure(label, queries);
    assert.ok(first >= minFirst && firstFive >= minFirstFive, label);
  }
});

test("public queries find their tools", { skip: !ONEMCP_PUBLIC_QUERIES }, async (t) => {
  const { tools, queries } = readJson(ONEMCP_PUBLIC_QUERIES);
  const measure = await createRelevanceMeter(t, { plugins: tools });
  const [minFirst, minFirstFive] = models.length > 1 ? [0.64, 0.82] : [0.62, 0.8];
  for (const [parity, label] of ["public, tuned on", "public, held out"].entries()) {
    const half = queries.filter((_, index) => index % 2 === parity);
    const { first, firstFive } = await measure(label, half);
    assert.ok(first / half.length >= minFirst && firstFive / half.length >= minFirstFive, label);
  }
});
