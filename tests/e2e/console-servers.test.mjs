// Managing servers, logins and tokens from the console, at 150 ms of latency.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { startProtectedServer } from "../fixtures/upstreams/protected.mjs";
import { FAILED_REQUEST, startSlowConsole } from "../harness/console.mjs";
import { createProject, servers, waitUntil } from "../harness/relay.mjs";

async function addServer(page, fields, kind = "command") {
  const form = page.getByRole("form", { name: "Add a server" });
  await form.getByLabel("Kind").selectOption(kind);
  for (const [name, text] of Object.entries(fields)) {
    await form.getByRole("textbox", { name, exact: true }).clear();
    await page.keyboard.type(text);
  }
  await page.keyboard.press("Enter");
}

test("a published server is added, disabled and enabled", async (t) => {
  const { page, agent, project } = await startSlowConsole(t);
  const { command, args } = servers.filesystem(project.dir);
  await page.openView("Servers");
  await page.waitForText("No servers yet");
  await addServer(page, { Name: "files", Command: `"${command}` });
  await page.waitForText("unclosed quote");
  await addServer(page, { Command: [command, ...args].map((word) => `"${word}"`).join(" ") });
  await page.waitForText(/^\d+ tools$/);
  await page.press("Disable files");
  await page.waitForText("disabled");
  assert.equal(await agent.runOrThrow(`"files" in tools`), "false");
  await page.press("Enable files");
  await page.getByRole("button", { name: "Disable files" }).waitFor();
  assert.match(await agent.runOrThrow("files.listAllowedDirectories()"), /project/);
  await page.end(FAILED_REQUEST);
});

test("a project's config shows live, with its consent and its parse error, and Restart replaces the process", async (t) => {
  const { page, agent, project } = await startSlowConsole(t);
  const { command, args } = servers.probe;
  const writeConfig = () => project.write(".mcp.json", { mcpServers: { probe: { command, args } } });
  await page.openView("Servers");
  writeConfig();
  await page.getByLabel("Consent").getByText(args[0]).waitFor();
  await page.press("Give consent");
  await page.waitForText(/^\d+ tools$/);
  const readPid = () => agent.runOrThrow("(await probe.state()).pid");
  const pid = await readPid();
  await page.press("Restart probe");
  await waitUntil(async () => (await readPid()) !== pid);
  project.write(".mcp.json", '{"mcpServers": {"probe" {}}}');
  await page.waitForText(/last good config.*\.mcp\.json/);
  writeConfig();
  await page.getByText("last good config").waitFor({ state: "detached" });
  await page.end();
});

test("a remote server is added and logged in to, and an OpenAPI document is added", async (t) => {
  const vault = await startProtectedServer(t);
  const { page, agent, project } = await startSlowConsole(t);
  await page.openView("Servers");
  await addServer(page, { Name: "vault", URL: vault.url }, "url");
  await page.waitForText("needs login");
  assert.doesNotMatch(await page.locator(".servers").textContent(), /Ask the user/);
  await page.press("Log in vault");
  await fetch(await page.getByRole("link", { name: "Continue to the sign-in page" }).getAttribute("href"));
  await page.waitForText(/^\d+ tools?$/);
  assert.equal(await agent.runOrThrow("vault.open()"), "opened");

  const paths = { "/pets": { get: { operationId: "listPets", responses: {} } } };
  const document = { openapi: "3.1.0", info: { title: "Pets", version: "1" }, servers: [{ url: vault.url }], paths };
  await addServer(page, { Name: "pets", Document: project.write("pets.json", document) }, "openapi");
  await page.openView("Tools");
  await page.waitForText("pets.listPets");
  await page.end();
});

test("a token is created, works, and is revoked", async (t) => {
  const { page, relay } = await startSlowConsole(t, { mcps: [servers.probe] });
  await page.openView("Tokens");
  await page.getByLabel("Name").pressSequentially("ci");
  await page.getByLabel("Allowed tools").pressSequentially("probe.echo");
  await page.keyboard.press("Enter");
  const token = await page.locator("main:visible").getByRole("status").locator("code").textContent();
  const agent = await relay.connectAgent({ token, session: null });
  assert.equal(await agent.runOrThrow("probe.echo({ a: 1 })"), '{"a":1}');
  await page.press("Revoke ci");
  await page.waitForText("No tokens yet");
  await assert.rejects(agent.run("1"));
  await page.end();
});

test("the command line disables and enables an entry, and keeps the file's comments", async (t) => {
  const project = createProject(t);
  const path = project.write("../home/mcp.json", '{\n  // mine\n  "mcpServers": { "a": { "command": "a" } }\n}\n');
  assert.equal((await project.runCli(["mcp", "disable", "a"])).code, 0);
  assert.match(readFileSync(path, "utf8"), /mine[^]*"disabled": true/);
  assert.equal((await project.runCli(["mcp", "enable", "a"])).code, 0);
  assert.match(readFileSync(path, "utf8"), /mine(?![^]*disabled)/);
});

test("the command line disables and enables an entry of a YAML file", async (t) => {
  const project = createProject(t);
  const original = "# mine\nmcps:\n  - name: a # first\n    command: a\n  - name: b\n    command: b\n";
  const path = project.write("config.yaml", original);
  assert.equal((await project.runCli(["-c", path, "mcp", "disable", "a"])).code, 0);
  assert.match(readFileSync(path, "utf8"), /^# mine\n[^]*# first\n[^]*disabled: true\n[^]*name: b\n {4}command: b\n$/);
  assert.equal((await project.runCli(["-c", path, "mcp", "enable", "a"])).code, 0);
  assert.equal(readFileSync(path, "utf8"), original);
});
