// The console without a mouse, from `serve --open` in an empty home.
import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { openConsole, startConsole } from "../harness/console.mjs";
import { createProject, servers, waitUntil } from "../harness/relay.mjs";

const MAX_TAB_COUNT = 30;

/** Presses Tab until `locator` has the focus, which must then be visible. */
async function tabTo(page, locator) {
  await waitUntil(() => locator.isEnabled());
  const hasFocus = () => locator.evaluate((element) => element.matches(":focus-visible"));
  for (let tabCount = 0; !(await hasFocus()); tabCount++) {
    assert.ok(tabCount < MAX_TAB_COUNT, `${locator} is over ${MAX_TAB_COUNT} tab stops away`);
    await page.keyboard.press("Tab");
  }
}

async function activate(page, role, name) {
  await tabTo(page, page.getByRole(role, { name }).first());
  await page.keyboard.press("Enter");
}

async function typeInto(page, role, name, text) {
  await tabTo(page, page.getByRole(role, { name }).first());
  await page.keyboard.type(text);
}

test("a newcomer goes from serve --open to an approved call on a published server, and edits no file", async (t) => {
  const project = createProject(t);
  const record = join(project.root, "opened");
  const opener = project.write(
    "../bin/xdg-open",
    `#!/bin/sh\nprintf %s "$1" > ${record}.part; mv ${record}.part ${record}\n`,
  );
  chmodSync(opener, 0o755);
  delete project.env.ONEMCP_TOKEN;
  const env = { PATH: dirname(opener) + delimiter + process.env.PATH };
  const { child } = await project.serveSingleRelay({ args: ["--open"], env });
  await waitUntil(() => existsSync(record), "the browser to be opened");
  const page = await openConsole(pathToFileURL(readFileSync(record, "utf8")).href);
  await page.locator("[data-state=attached]").waitFor();

  await activate(page, "link", "Servers");
  await page.waitForText("No servers yet");
  const { command, args } = servers.filesystem(project.dir);
  await typeInto(page, "textbox", "Name", "files");
  await typeInto(page, "textbox", "Command", [command, ...args].map((word) => `"${word}"`).join(" "));
  await page.keyboard.press("Enter");
  await page.waitForText(/^\d+ tools$/);

  const { url, headers } = JSON.parse(child.out.slice(child.out.indexOf("{"))).mcpServers["1mcp"];
  const agent = await project.connectHttp(url, { token: headers.Authorization.replace("Bearer ", "") });
  const path = join(project.dir, "note.txt");
  const running = agent.runOrThrow(`files.writeFile({ path: args[0], content: "approved" })`, { args: [path] });
  await activate(page, "link", "Review it");
  await activate(page, "button", "Always allow this tool");
  await running;
  assert.equal(readFileSync(path, "utf8"), "approved");
  await activate(page, "button", "Revoke");
  await page.waitForText("No approval is saved");

  await activate(page, "link", "Tools");
  await typeInto(page, "searchbox", /./, "move file");
  await activate(page, "link", /^files\.moveFile/);
  await page.waitForText("destination");

  await activate(page, "link", "Tokens");
  await typeInto(page, "textbox", "Name", "ci");
  await typeInto(page, "textbox", "Allowed tools", "files.read_file\n");
  await activate(page, "button", "Revoke ci");
  await page.waitForText("No tokens yet");
  await activate(page, "button", "Sign out");
  await page.getByLabel("API token").waitFor();
  await page.end(/^file:/);
});

test("a long list is one tab stop, so the selected row's actions are near", async (t) => {
  const { page, agent } = await startConsole(t);
  // The browser reports a file chooser only some time after a listener is added.
  let hasOpenedChooser = false;
  page.on("filechooser", () => (hasOpenedChooser = true));
  await agent.runOrThrow(`for (let index = 100; index < 200; index++) await write("/out/" + index, "text " + index)`, {
    runtime: "backend",
  });
  await activate(page, "link", "Files");
  await tabTo(page, page.getByRole("link", { name: "/out/100" }));
  for (const key of ["End", "Home", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  await page.waitForText("text 101");
  page.once("dialog", (dialog) => dialog.accept());
  await activate(page, "button", "Remove");
  await page.waitForText(/^99 files/);

  await tabTo(page, page.locator("input[type=file]"));
  await page.keyboard.press("Space");
  await waitUntil(() => hasOpenedChooser);
  await activate(page, "link", "Runs");
  await activate(page, "link", /^for \(let index/);
  await page.locator(".run").getByText("Succeeded").waitFor();
  await page.end(/404/);
});
