// `/routines`, which the operator's sessions share and tool search covers.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { createProject, servers } from "../harness/relay.mjs";

const MODULE = `/** Totals the unpaid invoices of a customer. */
export function sumUnpaid(invoices: { due: number }[]): number {
  return invoices.reduce((sum, { due }) => sum + due, 0);
}
export const undocumentedInvoiceHelper = 1;`;
const USAGE = 'import { sumUnpaid } from "/routines/billing.ts";';

test("a routine that one process saves is found and imported in another's session", async (t) => {
  const project = createProject(t, { mcps: [servers.notes] });
  const saved = await project.runCli(["run", "--stdin", "-e", 'write("/routines/billing.ts", stdin)'], {
    input: MODULE,
  });
  assert.equal(saved.code, 0, saved.stderr);
  const agent = await project.connectStdio();
  const { text } = await agent.call("search", { pattern: "total unpaid invoices" });
  assert.equal(text.split("\n")[1], `${USAGE} sumUnpaid(invoices: { due: number }[]): number`);
  assert.doesNotMatch(text, /undocumented/);
  assert.equal(await agent.runOrThrow(`${USAGE} sumUnpaid([{ due: 2 }, { due: 3 }])`), "5");
  await agent.runOrThrow('fs.remove("/routines/billing.ts")');
  assert.doesNotMatch((await agent.call("search", { pattern: "total unpaid invoices" })).text, /sumUnpaid/);
});

test("both hosts share it, concurrent appends are all kept, and an app session has its own", async (t) => {
  const project = createProject(t, {});
  const relay = await project.serve();
  await (await Browser.launch("chromium", project)).openOperatorTab(relay);
  const [first, second] = await Promise.all(["default", "other"].map((session) => relay.connectAgent({ session })));
  const append = 'for (let i = 0; i < 10; i++) await write("/routines/log", "x", { mode: "append" })';
  await Promise.all([first.runOrThrow(append, { runtime: "browser" }), second.runOrThrow(append)]);
  assert.equal(await second.runOrThrow('(await read("/routines/log")).length'), "20");
  const user = await relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
  assert.equal(await user.runOrThrow('await write("/routines/own", ""); fs.readdir("/routines")'), '["own"]');
  assert.equal(await second.runOrThrow('fs.readdir("/routines")'), '["log"]');
});

test("a session keeps the routines that it stored before they were shared", async (t) => {
  const project = createProject(t, {});
  project.write(join(project.home, "sessions/old/files/routines/a.js"), "export default 'own'");
  const run = async (session, code) => (await project.runCli(["run", "--session", session, "-e", code])).stdout.trim();
  await run("new", 'for (const name of "ab") await write(`/routines/${name}.js`, "export default 1")');
  const listAndImport = 'import a from "/routines/a.js"; [a, await fs.readdir("/routines")]';
  assert.equal(await run("old", listAndImport), '["own",["a.js","b.js"]]');
  assert.equal(await run("new", listAndImport), '[1,["a.js","b.js"]]');
});
