// Plays each task with the servers listed directly and through 1mcp, and counts every token the model reads or writes.
// Fails if an answer is wrong, if a script uses a tool that no search showed, or if a data task saves under 96%.
import assert from "node:assert/strict";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { files, graph } from "./data.mjs";
import { tasks } from "./tasks.mjs";
import { countTokens, countListingTokens, connectAndWaitForServers } from "../../tests/e2e/catalog/listings.mjs";
import { Project, ROOT, servers } from "../../tests/harness/relay.mjs";

const TARGET = 0.96;
const json = JSON.stringify;
const toText = (value) => (typeof value === "string" ? value : json(value));

/** Tokens by what they were spent on. */
class TokenCounts {
  tools = 0;
  discovery = 0;
  work = 0;

  add(part, ...texts) {
    for (const text of texts) this[part] += countTokens(text);
  }

  get total() {
    return this.tools + this.discovery + this.work;
  }
}

/** Fresh data, and three published servers over it. */
function createEnvironment() {
  const project = new Project({});
  for (const [path, content] of Object.entries(files)) project.write(join("data", path), content);
  const memory = {
    name: "memory",
    command: process.execPath,
    args: [join(ROOT, "node_modules/@modelcontextprotocol/server-memory/dist/index.js")],
    env: { MEMORY_FILE_PATH: project.write("graph.jsonl", graph) },
  };
  const mcps = [servers.filesystem(join(project.dir, "data")), memory, servers.everything];
  project.write("1mcp.config.json", { mcps, policy: { tools: { autoApprove: ["filesystem.write_file"] } } });
  return { project, mcps };
}

async function runDirectly(task, { project, mcps }, counts) {
  const globals = {};
  for (const { name: server, ...command } of mcps) {
    const client = new Client({ name: "tokens", version: "1" });
    await client.connect(new StdioClientTransport({ ...command, stderr: "ignore" }));
    project.defer(() => client.close());
    const { tools } = await client.listTools();
    counts.tools += countListingTokens(tools);
    const call = async (name, input = {}) => {
      const { content, structuredContent, isError } = await client.callTool({ name, arguments: input });
      assert.ok(!isError, content[0].text);
      counts.add("work", json({ name, arguments: input }));
      // The model is shown whichever form of the result is shorter.
      counts.work += Math.min(countTokens(content[0].text), countTokens(json(structuredContent)));
      return structuredContent;
    };
    const camel = (name) => name.replaceAll(/[_-](.)/g, (_, letter) => letter.toUpperCase());
    globals[server] = Object.fromEntries(tools.map(({ name }) => [camel(name), (input) => call(name, input)]));
  }
  return toText(await task.work(globals));
}

async function runThroughRelay(task, { project, mcps }, counts) {
  const agent = await connectAndWaitForServers(project, Object.fromEntries(mcps.map(({ name }) => [name])));
  counts.tools += countListingTokens((await agent.client.listTools()).tools);
  counts.add("tools", agent.client.getInstructions() ?? "");
  const call = async (part, name, input) => {
    const { text, isError } = await agent.call(name, input);
    assert.ok(!isError, text);
    counts.add(part, json({ name, arguments: input }), text);
    if (process.argv.includes("--transcript")) console.log(`> ${name} ${json(input)}\n${text}\n`);
    return text;
  };
  let found = "";
  for (const pattern of task.searches) found += await call("discovery", "search", { pattern });
  const run = (part, script) => {
    const code = String(script)
      .split("\n")
      .slice(1, -1)
      .map((line) => line.slice(6))
      .join("\n");
    for (const [used] of code.matchAll(/(filesystem|memory)\.\w+\(/g))
      assert.ok(found.includes(used), `no search showed ${used})`);
    return call(part, "run_js", { code });
  };
  if (task.peek) await run("discovery", task.peek);
  return run("work", task.work);
}

async function runTask(task, strategy) {
  const [environment, counts] = [createEnvironment(), new TokenCounts()];
  try {
    const answer = await strategy(task, environment, counts);
    assert.equal(answer, toText(task.answer), task.name);
    counts.add("work", task.prompt, answer);
    return counts;
  } finally {
    await environment.project.close();
  }
}

const formatCount = (value) => value.toLocaleString("en-US");
const rows = [
  "| task | kind | direct (tool list + work) | 1mcp (tool list + discovery + work) | saved |",
  "|---|---|---:|---:|---:|",
];
for (const task of tasks) {
  const [direct, relayed] = [await runTask(task, runDirectly), await runTask(task, runThroughRelay)];
  const saved = 1 - relayed.total / direct.total;
  const cell = (counts, ...parts) =>
    `${formatCount(counts.total)} (${parts.map((part) => formatCount(counts[part])).join(" + ")})`;
  const missed = task.kind === "data" && saved < TARGET;
  const cells = [
    task.name,
    task.kind,
    cell(direct, "tools", "work"),
    cell(relayed, "tools", "discovery", "work"),
    `${(saved * 100).toFixed(1)}%${missed ? ", short of 96%" : ""}`,
  ];
  rows.push(`| ${cells.join(" | ")} |`);
  if (missed) process.exitCode = 1;
}
console.log(rows.join("\n"));
