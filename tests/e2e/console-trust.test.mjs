// The console at 150 ms of latency: no action lands on something unseen, nothing is lost, and every view is true.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { FAILED_REQUEST, openConsole, startSlowConsole } from "../harness/console.mjs";
import { TOKEN, servers, waitUntil } from "../harness/relay.mjs";

const PROBE = { mcps: [servers.probe] };
const getEditor = (page) => page.getByLabel("Script", { exact: true });

async function typeScript(page, code) {
  await getEditor(page).press("Control+a");
  await page.keyboard.type(code, { delay: 5 });
}

async function searchRuns(page, query, expectedTitles) {
  await page.getByRole("searchbox").clear();
  await page.getByRole("searchbox").pressSequentially(query, { delay: 20 });
  const readTitles = async () => (await page.locator(".rows code").allTextContents()).map((title) => title.slice(0, 8));
  await waitUntil(async () => String(await readTitles()) === String(expectedTitles), `the hits for ${query}`);
}

test("cards keep their order, and a double click approves one call", async (t) => {
  const { page, agent } = await startSlowConsole(t, PROBE);
  await page.openView("Approvals");
  const runs = [];
  for (const key of ["first", "second", "third"]) {
    runs.push(agent.run(`probe.destroy({ key: "${key}" })`));
    await page.waitForText(`"${key}"`);
  }
  assert.match(String(await page.locator(".approval pre").allTextContents()), /first.*second.*third/);
  await page.getByRole("button", { name: "Allow once" }).first().dblclick();
  const box = await page.getByRole("button", { name: "Allow once" }).first().boundingBox();
  // The page itself clicks as soon as the next card has moved under the pointer, so the machine's speed is irrelevant.
  await page.getByText('"first"').waitFor({ state: "detached" });
  await page.getByRole("button", { name: "Decline" }).first().click({ trial: true });
  const clickedText = page.evaluate(
    ({ x, y }) =>
      new Promise((resolve) => {
        const observer = new MutationObserver(() => {
          if (document.querySelectorAll(".approval").length !== 1) return;
          const button = document.elementFromPoint(x + 5, y + 5);
          button.click();
          resolve(button.textContent, observer.disconnect());
        });
        observer.observe(document.body, { childList: true, subtree: true });
      }),
    box,
  );
  await page.getByRole("button", { name: "Decline" }).first().click();
  assert.equal(await clickedText, "Allow once");
  await page.press("Decline");
  assert.deepEqual(
    (await Promise.all(runs)).map(({ isError }) => isError),
    [false, true, true],
  );
  await page.end();
});

test("an approval given while the client's prompt is open is saved, listed and revocable", async (t) => {
  const { page, relay } = await startSlowConsole(t, PROBE, (project) => {
    mkdirSync(project.home, { recursive: true });
    writeFileSync(join(project.home, "approvals.json"), "");
  });
  let promptCount = 0;
  const agent = await relay.connectAgent({ onElicit: () => new Promise(() => promptCount++) });
  await page.openView("Approvals");
  const first = agent.runOrThrow("probe.destroy()");
  await waitUntil(() => promptCount === 1);
  await page.press("Always allow this tool");
  await first;
  await page.getByLabel("Saved approvals").getByText("probe.destroy").waitFor();
  await agent.runOrThrow("probe.destroy()");
  await page.press("Revoke");
  await page.waitForText("No approval is saved");
  const last = agent.run("probe.destroy()");
  await page.press("Decline");
  assert.match((await last).text, /declined/);
  await page.end();
});

test("a draft outlasts an example and a reload, and a double click runs it once", async (t) => {
  const { page, relay } = await startSlowConsole(t, {});
  const code = `// mine\nfor (let n = 1; ; n++) { console.log("line", n); await new Promise((done) => setTimeout(done, 30)) }`;
  await typeScript(page, code);
  await page.getByLabel("Example").selectOption("Live output");
  await page.reload();
  await page.getByLabel("Example").selectOption("Draft: // mine");
  await page.reload();
  assert.equal(await getEditor(page).inputValue(), code);
  await page.locator("[data-state=attached]").waitFor();
  await page.getByRole("button", { name: "Run", exact: true }).dblclick();
  await page.getByLabel("Result").getByText("line 60").waitFor();
  const readHiddenEnd = (output) =>
    output.firstChild.getBoundingClientRect().bottom - output.getBoundingClientRect().bottom;
  assert.ok((await page.locator(".output").evaluate(readHiddenEnd)) < 2);
  await page.press("Cancel");
  await page.getByRole("status").getByText("Cancelled").waitFor();
  assert.equal((await (await relay.fetch("/api/runs?query=&limit=9")).json()).length, 1);
  await page.end();
});

test("a run can be cancelled after 1,000 other runs", async (t) => {
  const { page, agent } = await startSlowConsole(t, { policy: { limits: { timeoutMs: 600_000 } } });
  await page.getByLabel("Where to run").selectOption("On the backend");
  await typeScript(page, "await new Promise((done) => setTimeout(done, 590_000))");
  await page.press("Run");
  await page.waitForText("Running");
  for (let index = 0; index < 1001; index++) await agent.runOrThrow("1", { runtime: "backend" });
  await page.press("Cancel");
  await page.getByRole("status").getByText("Cancelled").waitFor();
  await page.openView("Runs");
  await page.waitForText(/^The latest 100\d runs/);
  await page.end();
});

test("runs of any process outlast a restart, are searchable, show whole calls, and resume", async (t) => {
  const { project, page, relay, agent, startAgain } = await startSlowConsole(t, PROBE);
  await page.openView("Runs");
  await agent.runOrThrow(`"lines 3";\n1;\n"walrus"`);
  await (
    await project.connectStdio()
  ).runOrThrow(`"in stdio"; await probe.echo({ text: "x".repeat(9000) + "argu" + "mentEnd" }); 1`);
  await page.waitForText("in stdio");
  await agent.run(`"failing"; await probe.count(); await read("/later").catch(() => { throw Error("no" + "Such") })`);
  await relay.stop();
  await page.getByText("The relay does not answer").waitFor();
  const restarted = await startAgain();
  await page.getByText("The relay does not answer").waitFor({ state: "detached" });
  await searchRuns(page, "WALRUS", ['"lines 3']);
  await page.locator(".rows a").click();
  await waitUntil(async () => (await page.locator(".listing .gutter").textContent()) === "1\n2\n3\n");
  await searchRuns(page, "probe.echo argumentEnd", ['"in stdi']);
  await page.locator(".rows a").click();
  await page.locator("summary", { hasText: "probe.echo" }).click();
  assert.equal(
    await page
      .locator("details[open] pre")
      .getByText(/x{9000}argumentEnd/)
      .count(),
    2,
  );
  await searchRuns(page, "noSuch", ['"failing']);
  await page.locator(".rows a").click();
  const nextAgent = await restarted.connectAgent();
  await nextAgent.runOrThrow(`write("/later", "1")`);
  await page.press("Resume");
  await page.locator(".run").getByText("Succeeded").waitFor();
  // The agent is told of the outcome, and the recorded call was not sent again.
  assert.match(await nextAgent.runOrThrow("probe.counts()"), /It succeeded[^]*\n{}$/);
  await page.end(FAILED_REQUEST);
});

test("a run's image counts as sent and is shown, and its exported file downloads", async (t) => {
  const { page, agent } = await startSlowConsole(t, { mcps: [servers.everything] });
  await agent.runOrThrow(
    `await write("/r.txt", "report"); await fs.export("/r.txt"); return everything.getTinyImage()`,
  );
  await page.openView("Runs");
  await page.locator(".rows a").click();
  await waitUntil(() => page.getByAltText("An image in the reply").evaluate((image) => image.naturalWidth));
  assert.equal(await page.getByText(/kB kept out of the model's context/).count(), 0);
  const [download] = await Promise.all([page.waitForEvent("download"), page.press("Download")]);
  assert.equal(readFileSync(await download.path(), "utf8"), "report");
  await page.end();
});

test("each upload is reported, and one over an existing file asks first", async (t) => {
  const { page, agent } = await startSlowConsole(t, {});
  await page.openView("Files");
  await agent.runOrThrow(`await write("/out/a", "old"); await write("/out/b", "old")`);
  await page.getByRole("link", { name: "/out/b" }).waitFor();
  const createFile = (name) => ({ name, mimeType: "text/plain", buffer: Buffer.from("new") });
  await page.setInputFiles("input[type=file]", ["a", "x".repeat(300), "b", "c"].map(createFile));
  const rows = page.getByLabel("Uploads").getByRole("listitem");
  await rows.nth(1).getByRole("alert").waitFor();
  await rows.nth(0).getByRole("button", { name: "Replace" }).click();
  await rows.nth(2).getByRole("button", { name: "Skip" }).click();
  for (const index of [0, 3]) await rows.nth(index).getByText("Uploaded").waitFor();
  assert.equal(
    await agent.runOrThrow(`String(await Promise.all([..."abc"].map((name) => read("/out/" + name))))`),
    "new,old,new",
  );
  await page.end(FAILED_REQUEST);
});

test("signing in survives a wrong token, an outage and a changed token, and signing out forgets it", async (t) => {
  const { page: first, url, relay, startAgain } = await startSlowConsole(t, {});
  await first.end();
  const page = await openConsole(`${url}/console#token=wrong`);
  await page.getByText("That token is invalid.").waitFor();
  await page.evaluate((token) => (location.hash = `#token=${token}`), TOKEN);
  await page.press("Sign out");
  await page.getByLabel("API token").pressSequentially(TOKEN);
  await relay.stop();
  await page.press("Sign in");
  await page.getByText("does not answer").waitFor();
  const restarted = await startAgain();
  await page.press("Sign in");
  await page.locator("[data-state=attached]").waitFor();
  await restarted.stop();
  await startAgain({ ONEMCP_TOKEN: `${TOKEN}-changed` });
  await page.getByText("That token is invalid.").waitFor();
  await page.end(FAILED_REQUEST);
});

test("with two consoles, each runs its own script", async (t) => {
  const { page, relay } = await startSlowConsole(t, {});
  // Another origin has another /local.
  const other = await openConsole(relay.link);
  await other.locator("[data-state=attached]").waitFor();
  const code = `await fs.appendFile("/local/n", "x"); "count " + (await read("/local/n")).length`;
  for (const [each, count] of [
    [page, 1],
    [page, 2],
    [other, 1],
    [page, 3],
  ]) {
    await getEditor(each).fill(code);
    await each.press("Run");
    await each.getByLabel("Result").getByText(`count ${count}`).waitFor();
  }
  await other.getByRole("switch").click();
  await other.getByText("This tab runs no scripts").waitFor();
  await page.getByText("This tab can run scripts").waitFor();
  await Promise.all([page.end(), other.end()]);
});

test("on a phone the banner stays in view, and a long server name clips nothing", async (t) => {
  const name = "s".repeat(52);
  const { page, agent } = await startSlowConsole(t, { mcps: [{ ...servers.probe, name }] });
  await page.setViewportSize({ width: 360, height: 500 });
  await getEditor(page).fill("1;\n".repeat(200));
  await page.evaluate(() => scrollTo(0, 1500));
  const running = agent.run(`${name}.destroy({ key: "${"k".repeat(200)}" })`);
  const link = page.getByRole("link", { name: "Review it" });
  const { y } = await link.boundingBox();
  assert.ok(y >= 0 && y < 100 && (await page.evaluate(() => scrollY)) > 1000);
  await link.click();
  assert.ok(
    await page.locator(".approval").evaluate((card) => card.scrollWidth <= card.clientWidth && card.clientWidth < 360),
  );
  await page.press("Decline");
  await running;
  await page.end();
});
