// The official conformance suite, with 1mcp as the client.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { globSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import SKIPPED from "../fixtures/upstreams/conformance-client-skipped.json" with { type: "json" };
import { BIN, ROOT } from "../harness/relay.mjs";

const SUITE = join(ROOT, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
const CLIENT = `${process.execPath} tests/fixtures/upstreams/conformance-client.mjs`;
// This one times the client's reconnection, so it does not run beside the others.
const TIMED = "sse-retry";

const runSuite = (args, env) =>
  new Promise((resolve) => {
    const options = { cwd: ROOT, env: { ...process.env, ONEMCP_BIN: BIN, ...env }, maxBuffer: 1 << 26 };
    execFile(process.execPath, [SUITE, ...args], options, (_, stdout) => resolve(stdout));
  });

const listed = [...(await runSuite(["list", "--client"])).matchAll(/^ {2}- (\S+) \[(.*)\]/gm)];
const listScenarios = (revision) =>
  listed.filter(([, , revisions]) => revisions.includes(revision)).map(([, name]) => name);

/** Runs the suite, and makes a subtest of each scenario in `names`. */
async function expectToPass(t, names, args, env) {
  const results = mkdtempSync(join(tmpdir(), "1mcp-conformance-results-"));
  t.after(() => rmSync(results, { recursive: true }));
  await runSuite(["client", "--command", CLIENT, "--timeout", "300000", "-o", results, ...args], {
    ...env,
    LOCK_DIRECTORY: results,
  });
  for (const name of names) {
    await t.test(name, () => {
      const [file] = globSync(`${results}/${name}-[0-9][0-9][0-9][0-9]-*/checks.json`);
      const checks = JSON.parse(readFileSync(file, "utf8"));
      const log = readFileSync(join(dirname(file), "stderr.txt"), "utf8");
      const isFailure = ({ status, id }) =>
        status === "FAILURE" || (status === "WARNING" && id !== "client-sse-retry-timing");
      const failures = checks
        .filter(isFailure)
        .map((check) => `${check.id}: ${check.errorMessage ?? check.description}`);
      assert.equal(failures.join("\n"), "", `${failures.join("\n")}\n${log}`);
      assert.ok(
        checks.some((check) => check.status === "SUCCESS"),
        `nothing was checked\n${log}`,
      );
    });
  }
}

test("the scenarios skipped are exactly those of no revision", () => {
  const covered = ["2025-03-26", "2025-11-25", "2026-07-28"].flatMap(listScenarios);
  const others = listed.map(([, name]) => name).filter((name) => !covered.includes(name));
  assert.deepEqual(others.toSorted(), Object.keys(SKIPPED));
});

for (const revision of ["2025-11-25", "2026-07-28"]) {
  test(`revision ${revision}`, async (t) => {
    const names = listScenarios(revision).filter((name) => name !== TIMED);
    await expectToPass(t, names, ["--requirements", revision], {
      SKIP_SCENARIOS: [TIMED, ...Object.keys(SKIPPED)].join(" "),
    });
  });
}

test("a stream that the server closes is resumed", (t) => expectToPass(t, [TIMED], ["--scenario", TIMED]));

test("authorization as in revision 2025-03-26", async (t) => {
  for (const name of listScenarios("2025-03-26")) await expectToPass(t, [name], ["--scenario", name]);
});
