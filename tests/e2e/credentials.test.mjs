// Credentials stay with the operator: out of replies, out of visitors' tabs, and out of app sessions.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { createProject, servers } from "../harness/relay.mjs";

const env = { API_KEY: "key-0123456789abcdef", WORKSPACE: "acme-engineering" };
const MASKED = { key: "[redacted]", workspace: env.WORKSPACE };
const notes = { ...servers.notes, env, direct: ["settings"] };

test("a credential in a result is masked for the model, and other values stay", async (t) => {
  const agent = await createProject(t, { mcps: [notes] }).connectStdio();
  const messages = [];
  const onprogress = ({ message }) => messages.push(message);
  assert.deepEqual(JSON.parse((await agent.run("notes.settings()", {}, { onprogress })).text), MASKED);
  assert.ok(
    messages.some((message) => message?.includes("using [redacted]")),
    messages.join(),
  );
  assert.equal(await agent.runOrThrow("console.log((await notes.settings()).key)"), "[redacted]");
  const { name } = (await agent.client.listTools()).tools.find((tool) => tool.name.includes("settings"));
  assert.deepEqual(JSON.parse((await agent.call(name, {})).text), MASKED);
  const failure = await agent.run('await notes.add({ note: "x".repeat(75) + (await notes.settings()).key }); throw 1');
  assert.doesNotMatch(failure.text, /key-0/);
});

test("a script keeps the true value, and an argument with the mask is rejected", async (t) => {
  const mounts = [{ source: "work", target: "/work", readonly: false }];
  const project = createProject(t, { mcps: [notes], policy: { filesystem: { mounts } } });
  const path = project.write("work/app.ini", `key=${env.API_KEY}\n`);
  const agent = await project.connectStdio();
  const { text } = await agent.call("read", { path: "/work/app.ini" });
  assert.equal(text.trim(), "key=[redacted]");
  assert.match((await agent.call("write", { path: "/work/app.ini", content: text })).text, /nothing was changed/);
  assert.match((await agent.run('notes.add({ note: "[redacted]" })')).text, /nothing was changed/);
  await agent.runOrThrow('write("/work/app.ini", (await read("/work/app.ini")) + "debug=1\\n")');
  assert.equal(readFileSync(path, "utf8"), `key=${env.API_KEY}\ndebug=1\n`);
});

test("a visitor's tab receives masked data, and cannot write it back", async (t) => {
  const mounts = [{ source: "work", target: "/work", readonly: false }];
  const browser = { servers: ["notes"], mounts: ["/work"] };
  const project = createProject(t, { mcps: [notes], browser, policy: { filesystem: { mounts } } });
  const path = project.write("work/key", env.API_KEY);
  const { agent } = await (await Browser.launch("chromium", project)).openVisitorTab(await project.serve());
  const code = '[...(await notes.settings()).key].join(" ")';
  assert.equal(await agent.runOrThrow(code, { runtime: "browser" }), [..."[redacted]"].join(" "));
  const rewrite = await agent.run('write("/work/key", await read("/work/key"))', { runtime: "browser" });
  assert.match(rewrite.text, /nothing was changed/);
  assert.equal(readFileSync(path, "utf8"), env.API_KEY);
});

test("an app session reaches a user-scope server only with apps: true", async (t) => {
  const project = createProject(t);
  const { command, args } = servers.probe;
  const mcpServers = { personal: { command, args }, lent: { command, args, apps: true } };
  project.write(join(project.home, "mcp.json"), { mcpServers });
  const relay = await project.serve();
  const visitor = await relay.connectAgent({ session: (await relay.createAppSession()).sessionId });
  assert.equal(await visitor.runOrThrow("lent.echo({})"), "{}");
  assert.match((await visitor.run("personal.echo({})")).text, /"apps": true/);
  assert.doesNotMatch((await visitor.call("search", { pattern: "echo" })).text, /personal/);
  assert.equal(await (await relay.connectAgent()).runOrThrow("personal.echo({})"), "{}");
});

test("a credential that a script saved reaches neither a visitor's tab nor a base64 read", async (t) => {
  const project = createProject(t, { mcps: [notes] });
  const { agent } = await (await Browser.launch("chromium", project)).openVisitorTab(await project.serve());
  // The second file has the credential across the boundary of two 64 KiB blocks.
  await agent.runOrThrow(`const { key } = await notes.settings();
    await write("/a", "plain"); await write("/b", key); await write("/c", "x".repeat(65_530) + key)`);
  const getHost = async (path) => (await agent.run(`(await read("${path}")).length`)).meta;
  assert.equal((await getHost("/a")).runtime, "browser");
  for (const path of ["/b", "/c"]) {
    assert.match((await getHost(path)).fallback, /a file with a credential/);
    assert.match((await agent.call("read", { path, encoding: "base64" })).text, /contains a credential/);
  }
});
