// Projects whose servers list given tools, or the published catalogs in the directory ONEMCP_CATALOGS.
import { cpSync, readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { Project, ROOT } from "../../harness/relay.mjs";

export { countTokens };

/** Returns `{server: tools}`, or undefined without ONEMCP_CATALOGS. */
export function loadPublishedCatalogs() {
  const directory = process.env.ONEMCP_CATALOGS;
  const entry = (file) => [basename(file, ".json"), JSON.parse(readFileSync(join(directory, file), "utf8")).tools];
  return directory ? Object.fromEntries(readdirSync(directory).toSorted().map(entry)) : undefined;
}

/** Repeats the tools of `catalogs` under other names, until there are at least `minCount`. */
export function repeatCatalogs(catalogs, minCount) {
  const length = Math.ceil(minCount / Object.values(catalogs).flat().length);
  const rename = (tools, index) =>
    tools.map((tool) => ({ ...tool, name: index ? `${tool.name}_v${index}` : tool.name }));
  const repeat = ([name, tools]) => [name, Array.from({ length }, (_, index) => rename(tools, index)).flat()];
  return Object.fromEntries(Object.entries(catalogs).map(repeat));
}

/** Returns one of the project's sets of `{query, tools}` over the published catalogs. */
export const readQuerySet = (name) =>
  JSON.parse(readFileSync(join(ROOT, `crates/catalog/tests/integration/queries-${name}.json`), "utf8"));

/** Creates a project with one server for each entry of `{server: tools}`. */
export function createListingProject(catalogs, config = {}) {
  const project = new Project({});
  const server = ([name, tools], index) => ({
    name,
    command: process.execPath,
    args: [join(ROOT, "tests/fixtures/listing-server.mjs"), project.write(`listing-${index}.json`, { tools })],
  });
  project.write("1mcp.config.json", { ...config, mcps: Object.entries(catalogs).map(server) });
  return project;
}

/** Waits until the agent's relay has listed every server. */
export const waitForServers = (agent, catalogs) =>
  Promise.all(Object.keys(catalogs).map((pattern) => agent.call("search", { pattern })));

export async function connectAndWaitForServers(project, catalogs) {
  const agent = await project.connectStdio();
  await waitForServers(agent, catalogs);
  return agent;
}

export const DEFAULT_MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "ibm-granite/granite-embedding-30m-english"];

export const getModelDirectory = (project, model) => join(project.home, "models", model.replace("/", "--"));

export function copyModels(source, target, models = DEFAULT_MODELS) {
  for (const model of models)
    cpSync(getModelDirectory(source, model), getModelDirectory(target, model), { recursive: true });
}

/** A search embeds up to this many tools itself, and does not log that. */
const MAX_UNLOGGED_TOOLS = 16;

/** Returns how long `relay` took to index `catalogs` with `models`, or undefined if it has not finished. */
export function readIndexingMs(relay, catalogs, models = DEFAULT_MODELS) {
  const lines = relay.child.err.matchAll(/^(\S+) .*indexed (\d+) tools for search with (\S+) in (\d+) ms/gm);
  const passes = Array.from(lines, ([, time, count, model, ms]) => ({ end: Date.parse(time), count, model, ms }));
  const countIndexed = (model) => passes.reduce((sum, pass) => sum + (pass.model === model ? +pass.count : 0), 0);
  const minCount = Object.values(catalogs).flat().length - MAX_UNLOGGED_TOOLS;
  if (models.some((model) => countIndexed(model) < minCount)) return undefined;
  return Math.max(...passes.map(({ end }) => end)) - Math.min(...passes.map(({ end, ms }) => end - ms));
}

/** Counts the tokens of a tool list as a client shows it to a model. */
export const countListingTokens = (tools) =>
  countTokens(JSON.stringify(tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }))));
