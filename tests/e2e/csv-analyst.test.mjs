// The example app, as a visitor uses it.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createDemoModel } from "../../examples/csv-analyst/demo-model.ts";
import { start } from "../../examples/csv-analyst/server.ts";
import { Browser } from "../harness/browser.mjs";
import { BIN, Project, waitUntil } from "../harness/relay.mjs";

const project = new Project();
Object.assign(process.env, { ONEMCP_BIN: BIN, ONEMCP_HOME: project.home });
const browser = await Browser.launch("chromium", project);
after(() => project.close());

async function openPage(t, url) {
  const page = Object.assign(await browser.context.newPage(), { requestBodies: [], errors: [] });
  t.after(() => page.close());
  page.on("request", (request) => page.requestBodies.push(request.postData() ?? ""));
  page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => page.requestBodies.push(String(payload))));
  page.on("pageerror", (error) => page.errors.push(error));
  await page.goto(url);
  return page;
}

test("a file is charted in the tab that asked, is never uploaded, and is there after a redeployment", async (t) => {
  let app = await start(createDemoModel(), 0);
  t.after(() => app.stop());
  const [asking, other] = [await openPage(t, app.url), await openPage(t, app.url)];
  const buffer = Buffer.from("region,amount,note\nnorth,1,private\nsouth,2,private\nnorth,3,private\n");
  await asking.setInputFiles("#file", { name: "sales.csv", mimeType: "text/csv", buffer });
  await asking.getByText(`${buffer.length} bytes`).waitFor();
  await other.locator("#ask:enabled").waitFor();
  await asking.click("#ask");
  await asking.getByText("The total of amount is 6, in 2 groups.").waitFor();
  assert.deepEqual(
    [await asking.locator("tr").allTextContents(), await other.locator("tr").count()],
    [["north4", "south2"], 0],
  );
  assert.ok(asking.requestBodies.some((body) => body.includes("in 2 groups")));
  assert.ok(!asking.requestBodies.some((body) => body.includes("private")));
  assert.deepEqual(asking.errors, []);

  await Promise.all([asking.close(), other.close()]);
  await app.stop();
  app = await start(createDemoModel(), Number(new URL(app.url).port));
  const returning = await openPage(t, app.url);
  await returning.click("#ask");
  await returning.getByText("The total of amount is 6, in 2 groups.").waitFor();
});

test("Stop cancels the run in the tab", async (t) => {
  const code = `await tools.showChart({ title: "Started", bars: [] }); for (;;);`;
  const app = await start(createDemoModel(code), 0);
  t.after(app.stop);
  const page = await openPage(t, app.url);
  await page.click("#ask");
  await page.getByText("Started", { exact: true }).waitFor();
  const workers = page.workers();
  await page.click("#stop");
  await page.locator("#ask:enabled").waitFor();
  await waitUntil(() => workers.some((worker) => !page.workers().includes(worker)), "the script's worker to end");
});
