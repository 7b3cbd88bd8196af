// The official conformance suite, with 1mcp as the server.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import REASONS from "../fixtures/conformance/skipped.json" with { type: "json" };
import { ROOT, createProject } from "../harness/relay.mjs";

const SUITE = join(ROOT, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
/** Whole scenarios, and single checks as `SCENARIO CHECK`. */
const SKIPPED = Object.values(REASONS).flat();

const createUpstreamEntry = (name) => ({
  name,
  command: process.execPath,
  args: [join(ROOT, `tests/fixtures/conformance/${name}.mjs`)],
  direct: ["*"],
});

/** Each scenario's checks, by its name. */
async function runSuite(t, revision) {
  const project = createProject(t, { mcps: [createUpstreamEntry("named"), createUpstreamEntry("rounds")] });
  const relay = await project.serve({ args: ["--no-auth"] });
  // This waits for both servers, which a listing does only briefly.
  await (
    await relay.connectAgent()
  ).runOrThrow("[typeof named.test_simple_text, typeof rounds.test_streaming_elicitation]");
  const args = [
    "server",
    "--url",
    `${relay.url}/mcp`,
    "--requirements",
    revision,
    "--timeout",
    "120000",
    "-o",
    project.dir,
  ];
  await new Promise((resolve) => execFile(process.execPath, [SUITE, ...args], { maxBuffer: 1 << 26 }, resolve));
  const entry = (file) => [
    file.match(/\/server-([^/]+)-\d{4}-\d\d-\d\dT[^/]*\/checks.json$/)[1],
    JSON.parse(readFileSync(file, "utf8")),
  ];
  return globSync(`${project.dir}/*/checks.json`).toSorted().map(entry);
}

test("every scenario passes, or is skipped for a reason", async (t) => {
  const expectedFailures = new Set();
  for (const revision of ["2025-11-25", "2026-07-28"]) {
    const scenarios = await runSuite(t, revision);
    assert.ok(scenarios.length >= 30, `${revision} ran only ${scenarios.length} scenarios`);
    for (const [name, checks] of scenarios) {
      const failures = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
      const checked = checks.some(({ status }) => status === "SUCCESS");
      if (SKIPPED.includes(name)) {
        if (failures.length > 0 || !checked) expectedFailures.add(name);
        continue;
      }
      await t.test(`${revision}: ${name}`, () => {
        const unexpected = failures.filter(
          ({ id }) => !(SKIPPED.includes(`${name} ${id}`) && expectedFailures.add(`${name} ${id}`)),
        );
        assert.deepEqual(
          unexpected.map((check) => `${check.id}: ${check.errorMessage}`),
          [],
        );
        assert.ok(checked, "nothing was checked");
      });
    }
  }
  assert.deepEqual(
    [...expectedFailures].toSorted(),
    SKIPPED.toSorted(),
    "what now passes, or is gone, must leave the list",
  );
});
