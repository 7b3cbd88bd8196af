// Files by number and by size: from scripts on both hosts, and through the MCP tools.
import assert from "node:assert/strict";
import { Browser } from "../../tests/harness/browser.mjs";
import { measureLatency, measureRuns, printTable, formatRatio } from "../measure.mjs";
import { serve, withProject } from "../setup.mjs";

/** One unmeasured run comes first, so writes replace files and the tab has what it reads. */
const SHORT_SAMPLE = { ms: 500, minCount: 3, warmupMs: 1 };
const LINE_BYTES = 100;

/** Scripts as `[body, result]`, and tool calls as `[tool, input, pattern of the reply]`. `write` comes first. */
const createManyFilesWorkload = (count) => ({
  scripts: {
    "write all": [
      `for (let i = 0; i < ${count}; i++) await write("/data/" + i + ".txt", "file " + i + " end\\n"); return 1`,
      1,
    ],
    "read all": [
      `let found = 0; for (let i = 0; i < ${count}; i++) found += (await read("/data/" + i + ".txt")).includes(i); return found`,
      count,
    ],
    "read one": [`return await read("/data/7.txt")`, "file 7 end\n"],
    search: [`return (await search("file 7 end", { path: "/data" })).length`, 1],
  },
  tools: {
    "write one": ["write", { path: "/data/3.txt", content: "file 3 end\n" }, /3\.txt/],
    "read one": ["read", { path: "/data/7.txt" }, /file 7 end/],
    search: ["search", { type: "content", pattern: "file 7 end", path: "/data" }, /7\.txt/],
  },
});

function createLargeFileWorkload(megabytes) {
  const lines = (megabytes * 1e6) / LINE_BYTES;
  return {
    scripts: {
      write: [
        `await write("/big.txt", ("x".repeat(${LINE_BYTES - 1}) + "\\n").repeat(${lines})); await write("/big.txt", "needle", { mode: "append" }); return 1`,
        1,
      ],
      read: [`return (await read("/big.txt")).length`, lines * LINE_BYTES + 6],
      search: [`return (await search("needle", { path: "/big.txt" }))[0].line`, lines + 1],
    },
    tools: {
      "read the last line": ["read", { path: "/big.txt", offset: lines }, /needle/],
      search: ["search", { type: "content", pattern: "needle", path: "/big.txt" }, /needle/],
    },
  };
}

/** `{row: time}` for one size, in a new session on each host. */
async function measure(relay, browser, { scripts, tools }) {
  const measured = {};
  for (const runtime of ["backend", "browser"]) {
    const { page, agent } = await browser.openVisitorTab(relay);
    await agent.runOrThrow("1", { runtime });
    for (const [name, [body, expected]] of Object.entries(scripts)) {
      measured[`${runtime}: ${name}`] = await measureRuns(agent, body, expected, { runtime, ...SHORT_SAMPLE });
    }
    for (const [name, [tool, input, pattern]] of Object.entries(runtime === "backend" ? tools : {})) {
      measured[`MCP tool: ${name}`] = await measureLatency(
        () => agent.call(tool, input),
        ({ text }) => assert.match(text, pattern),
        SHORT_SAMPLE,
      );
    }
    await page.close();
  }
  return measured;
}

export default () =>
  withProject({ policy: { limits: { memMb: 1024 } } }, async (project) => {
    const [relay, browser] = await Promise.all([serve(project), Browser.launch("uninstrumentedChromium", project)]);
    for (const [unit, createWorkload, sizes] of [
      ["files", createManyFilesWorkload, [10, 1000, 10_000]],
      ["MB", createLargeFileWorkload, [10, 100]],
    ]) {
      const columns = [];
      for (const size of sizes) columns.push(await measure(relay, browser, createWorkload(size)));
      const medians = (row) => columns.map((column) => column[row].median);
      const rows = Object.keys(columns[0]).map((row) => [
        row,
        ...medians(row),
        formatRatio(medians(row).at(-1) / medians(row).at(-2)),
      ]);
      printTable(
        ["median ms", ...sizes.map((size) => `${size.toLocaleString("en-US")} ${unit}`), "for ten times the input"],
        rows,
      );
    }
  });
