// Catalogs of 500 and 5,000 tools, made by crossing lists of words. `tokens/search.mjs` times published ones.
import assert from "node:assert/strict";
import { createListingProject, connectAndWaitForServers } from "../../tests/e2e/catalog/listings.mjs";
import { readResidentKb, measureLatency, measureRuns, printTable, formatRatio } from "../measure.mjs";
import { measureStartup, getStdioCommand } from "../setup.mjs";

const SERVERS = "billing support code docs cloud".split(" ");
const VERBS = "create list update delete archive export approve assign merge watch".split(" ");
const NOUNS = "invoice ticket branch page cluster member label report webhook secret".split(" ");
const KINDS = "draft shared legacy nightly regional private pinned external trial audited".split(" ");

function createToolDefinition(index) {
  const [verb, noun, kind] = [VERBS[index % 10], NOUNS[Math.floor(index / 10) % 10], KINDS[Math.floor(index / 100)]];
  const properties = {
    id: { type: "string", description: `The id of the ${noun}.` },
    fields: { type: "array", items: { type: "string" }, description: "The fields to return." },
    limit: { type: "integer", description: "The most results on one page." },
  };
  const description = `${verb} a ${kind} ${noun} in the current workspace. Returns the ${noun} with its owner, state and history.`;
  return {
    name: `${verb}_${kind}_${noun}`,
    description,
    inputSchema: { type: "object", properties, required: ["id"] },
  };
}

async function measure(count) {
  const tools = Array.from({ length: count / SERVERS.length }, (_, index) => createToolDefinition(index));
  const catalogs = Object.fromEntries(SERVERS.map((name) => [name, tools]));
  const project = createListingProject(catalogs);
  const query = (n) => ({ pattern: `${VERBS[n % 10]} the draft ${NOUNS[n % 7]}` });
  const assertFound = (text, n) => assert.match(text, new RegExp(`${VERBS[n % 10]}_?draft_?${NOUNS[n % 7]}`, "i"));
  try {
    const agent = await connectAndWaitForServers(project, catalogs);
    const warm = {
      search: await measureLatency(
        (n) => agent.call("search", query(n)),
        ({ text }, n) => assertFound(text, n),
      ),
      "empty script": await measureRuns(agent, "return 1", 1),
      "one call": await measureRuns(agent, `return (await docs.listDraftPage({ id: "1" })).name`, "list_draft_page"),
      "resident MB": readResidentKb(agent.transport.pid) / 1024,
    };
    await agent.client.close();
    const search = async (client) =>
      assertFound((await client.callTool({ name: "search", arguments: query(0) })).content[0].text, 0);
    return {
      "start to `tools/list`": await measureStartup(getStdioCommand(project)),
      "start to a first search": await measureStartup(getStdioCommand(project), search),
      ...warm,
    };
  } finally {
    await project.close();
  }
}

export default async function () {
  const [few, many] = [await measure(500), await measure(5000)];
  const growth = (row) => formatRatio((many[row].median ?? many[row]) / (few[row].median ?? few[row]));
  const rows = Object.keys(few).map((row) => [row, few[row], many[row], growth(row)]);
  printTable(["ms: median (p99)", "500 tools", "5,000 tools", "for ten times the input"], rows);
}
