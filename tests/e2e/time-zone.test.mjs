// A script's local time: which zone applies, and that `Date` agrees with Node in it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { createProject } from "../harness/relay.mjs";

const GET_ZONE = "Intl.DateTimeFormat().resolvedOptions().timeZone";

/** Samples each half hour around the daylight saving changes of several zones. */
function sampleDates() {
  const rows = [];
  for (const day of ["03-08", "03-29", "04-05", "10-04", "10-25", "11-01"]) {
    const [month, date] = day.split("-").map(Number);
    for (let minutes = 0; minutes < 24 * 60; minutes += 30) {
      const local = new Date(2026, month - 1, date, 0, minutes);
      const next = new Date(local);
      rows.push([+local, local.getHours(), local.getDay(), local.getTimezoneOffset(), next.setDate(date + 1)]);
    }
  }
  const texts = ["2026-07-01", "2026-07", "2026-07-01T10:00", "2026-07-01 10:00:00", "2026-07-01T10:00:00.5Z"];
  texts.push("2026-07-01T10:00+02:00", "July 1, 2026", "7/1/2026 3:00 PM", "1 Jul 2026 10:00 -0700", "no date");
  texts.push("Wed, 01 Jul 2026 10:00:00 GMT", "Jul 1 2026 10:00 EST", String(new Date(0)));
  rows.push(texts.map((text) => [Date.parse(text), +new Date(text)]));
  const summer = new (class extends Date {})(2026, 6, 1, 23);
  rows.push([
    String(summer),
    summer.toDateString(),
    summer.toLocaleDateString("en-US"),
    new Date(NaN).setFullYear(2020),
  ]);
  return JSON.stringify(rows);
}

test("Date agrees with Node across daylight saving changes", async (t) => {
  const agent = await createProject(t).connectStdio();
  for (const TZ of ["UTC", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu"]) {
    const expected = execFileSync(process.execPath, ["-p", `(${sampleDates})()`], { env: { TZ } });
    await agent.runOrThrow(`await write("/dates", (${sampleDates})())`, { env: { TZ } });
    assert.deepEqual(JSON.parse((await agent.call("read", { path: "/dates" })).text), JSON.parse(expected), TZ);
  }
});

test("env.TZ wins over timeZone, which wins over the host's zone", async (t) => {
  const env = { TZ: "Asia/Tokyo" };
  assert.equal(await (await createProject(t, {}, { env }).connectStdio()).runOrThrow(GET_ZONE), "Asia/Tokyo");
  const agent = await createProject(t, { timeZone: "europe/paris" }, { env }).connectStdio();
  assert.equal(await agent.runOrThrow(GET_ZONE), "Europe/Paris");
  assert.equal(await agent.runOrThrow(GET_ZONE, { env: { TZ: "UTC" } }), "UTC");
  assert.match((await agent.run("1", { env: { TZ: "Mars" } })).text, /env\.TZ is "Mars"/);
  const { stderr } = await createProject(t, { timeZone: "Mars" }).runCli(["run", "-e", "1"]);
  assert.match(stderr, /timeZone.*IANA/);
});

test("an app session uses its tab's zone on both hosts, and UTC without a tab", async (t) => {
  const project = createProject(t, {}, { env: { TZ: "Asia/Tokyo" } });
  const relay = await project.serve();
  const credentials = await relay.createAppSession();
  assert.equal(await (await relay.connectAgent({ session: credentials.sessionId })).runOrThrow(GET_ZONE), "UTC");
  const browser = await Browser.launch("chromium", project);
  browser.context = await browser.process.newContext({ timezoneId: "America/Chicago" });
  const { agent } = await browser.openVisitorTab(relay, credentials);
  for (const runtime of ["browser", "backend"]) {
    assert.equal(await agent.runOrThrow(GET_ZONE, { runtime }), "America/Chicago");
  }
});
