// Each release must open what earlier ones stored. docs/formats.md lists the fixtures, and those that a crate's tests open.
import assert from "node:assert/strict";
import { createHash, createPrivateKey, createPublicKey } from "node:crypto";
import { once } from "node:events";
import { chmodSync, cpSync, mkdirSync, readFileSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { delimiter, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { startNats } from "../harness/cluster.mjs";
import { createLedgerProject } from "../harness/ledger.mjs";
import { ROOT, createProject, servers, waitUntil } from "../harness/relay.mjs";

const FIXTURES = join(ROOT, "tests/fixtures/formats");
const readFixture = (...path) => readFileSync(join(FIXTURES, ...path), "utf8");
const copyFixture = (name, to) => cpSync(join(FIXTURES, name), to, { recursive: true });
/** The private half of `keys.v1`, so that no key file is tracked: PKCS #8 around a seed of zeros. */
const ZERO_KEY = createPrivateKey({
  key: Buffer.from(`302e020100300506032b657004220420${"00".repeat(32)}`, "hex"),
  format: "der",
  type: "pkcs8",
}).export({ format: "pem", type: "pkcs8" });
const [SESSION] = readdirSync(join(FIXTURES, "session.v1"));

test("docs/formats.md lists every fixture", () => {
  const page = readFileSync(join(ROOT, "docs/formats.md"), "utf8");
  assert.deepEqual(
    readdirSync(FIXTURES).filter((name) => !page.includes(`\`${name}\``)),
    [],
  );
});

test("config files of each shape open, and a later version is refused", async (t) => {
  const project = createProject(t, undefined, { env: { PROBE: servers.probe.args[0] } });
  copyFixture("config.v1", project.dir);
  await project.runCli(["trust", "--yes"]);
  const code = `
    const refused = await write("/a", "").then(() => "written", (error) => error.code);
    return [...await Promise.all([config, yaml, shared].map(async (server) => (await server.echo({ n: 1 })).n)), refused];`;
  assert.equal((await project.runCli(["run", "-e", code])).stdout, '[1,1,1,"EACCES"]\n');

  project.write("1mcp.config.json", readFixture("config.v1/1mcp.config.json").replace('"version": 1', '"version": 2'));
  assert.match((await project.runCli(["run", "-e", "1"])).stderr, /1mcp\.config\.json:2: .*Update 1mcp/);
});

test("the signing key and the API token open", async (t) => {
  const project = createProject(t, undefined, { env: { ONEMCP_TOKEN: "" } });
  copyFixture("keys.v1", join(project.home, "keys"));
  project.write(join(project.home, "keys/signing.key"), ZERO_KEY);
  copyFixture("token.v1", join(project.home, "token"));
  const publicKey = Buffer.from(
    createPublicKey(readFixture("keys.v1/signing.pub")).export({ format: "jwk" }).x,
    "base64url",
  );
  assert.equal((await project.runCli(["key"])).stdout, `${publicKey.toString("hex")}\n`);
  assert.equal((await project.runCli(["token"])).stdout, readFixture("token.v1"));
});

test("a standing approval still covers its entry", async (t) => {
  // The approval holds a hash of the entry, so the entry names nothing of this machine.
  const mcps = [{ name: "probe", command: "probe-server", cwd: "/" }];
  const project = createProject(t, { mcps, policy: { tools: { ask: ["probe.destroy"] } } });
  chmodSync(
    project.write("probe-server", `#!/bin/sh\nexec "${servers.probe.command}" "${servers.probe.args[0]}"\n`),
    0o755,
  );
  const exitCode = async (code) =>
    (await project.runCli(["run", "-e", code], { env: { PATH: project.dir + delimiter + process.env.PATH } })).code;
  copyFixture("approvals.v1.json", join(project.home, "approvals.json"));
  assert.deepEqual([await exitCode("probe.destroy()"), await exitCode("probe.erase()")], [0, 1]);
  project.write("1mcp.config.json", { mcps, policy: { tools: { ask: ["probe.destroy", "probe.*"] } } });
  assert.equal(await exitCode("probe.destroy()"), 1);
  project.write("1mcp.config.json", { mcps });

  project.write(
    join(project.home, "approvals.json"),
    readFixture("approvals.v1.json").replace('"version": 1', '"version": 2'),
  );
  assert.equal(await exitCode("probe.destroy()"), 1);
});

async function assertOpens(agent, path, content) {
  assert.equal(await agent.runOrThrow(`read("${path}")`), content);
  assert.match((await agent.run('write("/outside", "")')).text, /PolicyError/);
}

test("an app session opens with its files and its policy", async (t) => {
  const project = createProject(t);
  copyFixture("session.v1", join(project.home, "sessions"));
  await assertOpens(await project.connectStdio({ args: ["--session", SESSION] }), "/out/note.txt", "kept\n");
});

/** Stores a message in whichever JetStream stream takes `subject`, and returns that stream's name. */
async function publish(url, subject, data) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  let received = "";
  socket.setEncoding("utf8").on("data", (more) => (received += more));
  await once(socket, "data");
  socket.write(
    Buffer.concat([
      Buffer.from(`CONNECT {}\r\nSUB ack 1\r\nPUB ${subject} ack ${data.length}\r\n`),
      data,
      Buffer.from("\r\n"),
    ]),
  );
  return waitUntil(() => received.match(/"stream":\s*"(.*?)"/)?.[1], `a stream to take ${subject}`).finally(() =>
    socket.destroy(),
  );
}

test("a cluster opens a session from its streams", async (t) => {
  const project = createProject(t);
  const { url } = await startNats(project);
  const relay = await project.serveSingleRelay({ args: ["--cluster", url] });
  const streams = [
    await publish(
      url,
      `onemcp.v1.state.record.${SESSION}`,
      Buffer.from(readFixture("session.v1", SESSION, "session.json")),
    ),
    await publish(url, `onemcp.v1.files.${SESSION}`, Buffer.from(readFixture("file-log-v1.hex").trim(), "hex")),
  ];
  assert.deepEqual(streams, ["onemcp-v1-state", "onemcp-v1-files"]);
  await assertOpens(await relay.connectAgent({ session: SESSION }), "/b", "xy");
});

test("a replica does not overwrite changes that another writer added to a session's log", async (t) => {
  const project = createProject(t);
  const { url } = await startNats(project);
  const agent = await (await project.serveSingleRelay({ args: ["--cluster", url] })).connectAgent({ modern: true });
  await agent.runOrThrow('write("/own", "1")');
  await publish(url, "onemcp.v1.files.default", Buffer.from(readFixture("file-log-v1.hex").trim(), "hex"));
  await waitUntil(() => agent.runOrThrow('await write("/own", "2"); return true').catch(() => false));
  assert.equal(await agent.runOrThrow('(await read("/b")) + (await read("/own"))'), "xy2");
});

test("a tab opens the /local that is in OPFS", async (t) => {
  const project = createProject(t);
  const relay = await project.serve();
  const { sessionId, attachToken } = await relay.createAppSession();
  const page = await (await Browser.launch("chromium", project)).openSite(relay);
  const directories = [
    "1mcp",
    `${createHash("sha256").update(relay.url).digest("hex").slice(0, 8)}.${sessionId}`,
    "local",
  ];
  await page.evaluate(
    async ([path, content, credentials]) => {
      let directory = await navigator.storage.getDirectory();
      for (const name of path) directory = await directory.getDirectoryHandle(name, { create: true });
      await new Blob([content])
        .stream()
        .pipeTo(await (await directory.getFileHandle("note.txt", { create: true })).createWritable());
      await window.attach(credentials);
    },
    [directories, readFixture("opfs.v1/local/note.txt"), { sessionId, attachToken }],
  );
  assert.equal(
    await (await relay.connectAgent({ session: sessionId })).runOrThrow('read("/local/note.txt")'),
    "private\n",
  );
});

test("a stored run lists its approval, and resumes with its seed and its recorded calls", async (t) => {
  const project = createLedgerProject(t, { policy: { tools: { autoApprove: ["ledger.destroy"] } } });
  mkdirSync(project.home, { recursive: true });
  const database = new DatabaseSync(join(project.home, "runs.db"));
  database.exec(`${readFixture("runs.v1.sql")} UPDATE runs SET updated_at = ${Date.now()}`);
  const { id } = database.prepare("SELECT id FROM runs").get();
  database.close();
  assert.match((await project.runCli(["approvals"])).stdout, /ledger\.destroy/);
  assert.equal((await project.runCli(["run", "--resume", id])).stdout, "[0,0.5745637717288159]\n");
  assert.deepEqual(project.readKeys(), [1]);
});
