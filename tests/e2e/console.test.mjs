// The console, in Chromium. Every test also fails on a console error or a request to another host.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { test } from "node:test";
import { openConsole, startConsole } from "../harness/console.mjs";
import { ROOT, TOKEN, createProject, servers, waitUntil } from "../harness/relay.mjs";

const HTML = '<img src=x onerror="window.pwned=1"><b>bold</b>';

test("the playground's examples work with no config, in the tab and on the backend, with live output and cancel", async (t) => {
  const { page } = await startConsole(t);
  assert.doesNotMatch(page.url(), /token/);
  const run = async (example, expected) => {
    await page.getByLabel("Example").selectOption(example);
    await page.press("Run");
    await page.getByLabel("Result").getByText(expected).waitFor();
  };
  await run("Summarise data", /Saved 20,000 orders\.\s+{"north":/);
  await page.waitForText("in the browser");
  await run("Files that last", "has run 1 time");
  await page.getByLabel("Where to run").selectOption("On the backend");
  await run("Files that last", "has run 2 time");
  await page.getByLabel("Result").getByText("on the backend").waitFor();
  await run("Your servers", "No servers yet");
  await run("A denied request", /PolicyError[^]*"left-pad"/);
  await page.getByLabel("Where to run").selectOption("In this tab");
  await run("Live output", "working { second: 2 }");
  await page.press("Cancel");
  await page.waitForText("The run was cancelled.");
  await page.end();
});

test("the editor keeps what was typed, and comments and undoes, all by keyboard, and does not trap it", async (t) => {
  const { page } = await startConsole(t);
  const { keyboard } = page;
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  await waitUntil(async () => (await keyboard.press("Tab"), (await focused()) === "Script"));
  await keyboard.press("Control+a");
  await keyboard.press("Delete");
  const code = 'if (1) {\n"a".replace(/"/g, "");\n}\nconsole.log("typed")';
  await keyboard.type(code);
  const script = page.getByLabel("Script", { exact: true });
  assert.equal(await script.inputValue(), code);
  await keyboard.press("Control+/");
  assert.match(await script.inputValue(), /\/\/ +console/);
  await keyboard.press("Control+z");
  await keyboard.press("Control+Enter");
  await page.getByLabel("Result").getByText("typed").waitFor();
  await keyboard.press("Escape");
  await keyboard.press("Shift+Tab");
  assert.equal(await focused(), "Run");
  await page.end();
});

test("runs show live, with their code, calls and saving; the switch decides where they run", async (t) => {
  const { page, agent } = await startConsole(t, { mcps: [servers.probe] });
  await page.openView("Runs");
  await page.waitForText("No runs yet");
  const code = `await probe.big({ bytes: 50_000 }); (await probe.echo({ html: '${HTML}' })).html`;
  assert.equal((await agent.run(code)).meta.runtime, "browser");
  await page.locator(".rows a").first().click();
  await page.waitForText(/50\.0 kB kept out of the model's context/);
  assert.equal(await page.locator("main:visible .block").first().textContent(), code);
  await page.locator("main:visible summary", { hasText: "probe.echo" }).click();
  assert.deepEqual(
    await page.locator("details[open] pre").allTextContents(),
    Array(2).fill(JSON.stringify({ html: HTML })),
  );
  await page.getByRole("switch").click();
  await waitUntil(async () => (await agent.run("1")).meta.runtime === "backend");
  await page.getByRole("switch").click();
  await waitUntil(async () => (await agent.run("1")).meta.runtime === "browser");
  await page.end();
});

test("a call that the client cannot be asked about is approved or declined here", async (t) => {
  const { page, relay } = await startConsole(t, { mcps: [servers.probe] });
  const agent = await relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
  await agent.runOrThrow("'seen'");
  await page.openView("Runs");
  await page.waitForText("'seen'");
  const running = agent.run(`await probe.destroy({ key: '${HTML}' }); await probe.erase()`);
  await page.getByRole("link", { name: "Review it" }).click();
  await page.waitForText(JSON.stringify({ key: HTML }));
  await page.press("Allow once");
  await page.waitForText("probe.erase");
  await page.press("Decline");
  assert.match((await running).text, /declined probe\.erase[^]*probe\.destroy\(.* ok/);
  await page.waitForText("Nothing is waiting");
  await page.end();
});

test("servers show their errors and can be restarted; tools can be searched and read", async (t) => {
  const project = createProject(t, {});
  const script = project.write("late.mjs", `console.error(${JSON.stringify(HTML)}); process.exit(3)`);
  project.write("1mcp.config.json", {
    mcps: [
      { name: "late", command: process.execPath, args: [script] },
      { name: "unset", command: "${NO_SUCH_VARIABLE}" },
    ],
  });
  const page = await openConsole((await project.serve()).link);
  await page.openView("Servers");
  await page.waitForText("NO_SUCH_VARIABLE");
  await page.locator("summary", { hasText: "stderr" }).click();
  await page.waitForText("failed");
  project.write(
    "late.mjs",
    readFileSync(servers.probe.args[0], "utf8").replace(
      "inputSchema:",
      `description: '<i>' + name + '</i> ${HTML}', inputSchema:`,
    ),
  );
  await page.press("Restart late");
  await page.waitForText(/^\d+ tools$/);
  await page.openView("Tools");
  await page.getByRole("searchbox").fill("destory");
  await waitUntil(async () => (await page.locator(".rows code").allTextContents())[0] === "late.destroy");
  await page.locator(".rows a").first().click();
  await page.locator(".full-text", { hasText: /<i>destroy<\/i>[^]*destroy/ }).waitFor();
  await page.end();
});

test("files can be viewed, uploaded, downloaded and removed", async (t) => {
  const { page, agent } = await startConsole(t);
  const name = '<img src=x onerror="window.pwned=1">.html';
  await page.openView("Files");
  await page.waitForText("No files yet");
  await agent.runOrThrow(`write('/${name}', '${HTML}')`);
  await page.getByRole("link", { name }).click();
  await page.locator(".full-text", { hasText: HTML }).waitFor();
  const bytes = Buffer.from([0, 255, 1]);
  await page.setInputFiles("input[type=file]", { name: "up.bin", mimeType: "text/plain", buffer: bytes });
  await page.getByRole("link", { name: "/out/up.bin" }).click();
  assert.equal((await agent.call("read", { path: "/out/up.bin", encoding: "base64" })).text, bytes.toString("base64"));
  await page.waitForText("This is not text");
  const [download] = await Promise.all([page.waitForEvent("download"), page.press("Download")]);
  assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path())], ["up.bin", bytes]);
  page.once("dialog", (dialog) => dialog.accept());
  await page.press("Remove");
  await page.waitForText(/^1 file/);
  // The preview may poll once more while its file is removed.
  await page.end(/404/);
});

test("history is bounded and needs the API token, and --no-ui turns the console off", async (t) => {
  const project = createProject(t, { relay: { historyRuns: 3 } });
  const relay = await project.serveSingleRelay();
  const { sessionId, attachToken } = await relay.createAppSession();
  const agent = await relay.connectAgent({ session: sessionId });
  for (let n = 0; n < 5; n++) await agent.runOrThrow(String(n));
  for (const path of [
    "/",
    "/api/events",
    "/api/servers",
    "/api/config",
    "/api/tokens",
    "/api/approvals",
    "/api/runs?query=&limit=1",
    `/session/${sessionId}/runs/x`,
    "/metrics",
  ]) {
    assert.equal((await relay.fetch(path, { headers: { authorization: `Bearer ${attachToken}` } })).status, 401, path);
  }
  const page = await openConsole(`${relay.url}/console`);
  await page.getByLabel("API token").fill(TOKEN);
  await page.press("Sign in");
  await page.openView("Runs");
  await page.waitForText("3 runs");
  await page.end();
  const plain = await project.serveSingleRelay({ args: ["--no-ui"] });
  assert.deepEqual(
    await Promise.all(["/", "/api/events", "/client.js"].map(async (path) => (await plain.fetch(path)).status)),
    [404, 404, 200],
  );
});

test("Trunk builds a static site that works against a relay", async (t) => {
  const project = createProject(t);
  const site = join(project.dir, "site");
  execFileSync(join(ROOT, "scripts/console"), ["build", "--dist", site], { stdio: ["ignore", "ignore", "inherit"] });
  const types = { ".js": "text/javascript", ".css": "text/css", ".wasm": "application/wasm", "": "text/html" };
  const relay = await project.serve();
  const server = createServer(({ url }, response) => {
    const content =
      url === "/"
        ? readFileSync(join(site, "index.html"), "utf8").replace("http://127.0.0.1:7888", relay.url)
        : readFileSync(join(site, url));
    response.writeHead(200, { "content-type": types[extname(url)] }).end(content);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const page = await openConsole(`http://127.0.0.1:${server.address().port}/#token=${TOKEN}`);
  await page.locator("[data-state=attached]").waitFor();
  await page.press("Run");
  await page.waitForText("in the browser");
  await page.end();
});
