// What a mount exposes, and what a change preserves on the host.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, chownSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BIN, createProject, servers, waitUntil } from "../harness/relay.mjs";

const mounts = [{ source: ".", target: "/p", readonly: false }];
const GET_CODE = 'const getCode = (promise) => promise.then(() => "ok", (error) => error.code);';

async function runForValue(project, body) {
  const { stdout, stderr } = await project.runCli(["run", "-e", GET_CODE + body]);
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}

test("a writable entry inside a mount limits writes to that entry", async (t) => {
  const project = createProject(t, { policy: { filesystem: { mounts, readonly: ["/"], writable: ["/p/out"] } } });
  const path = project.write(".env", "kept");
  const body = `return [await getCode(write("/p/.env", "")), await getCode(write("/p/out/a", ""))]`;
  assert.deepEqual(await runForValue(project, body), ["EACCES", "ok"]);
  assert.equal(readFileSync(path, "utf8"), "kept");
});

test("filesystem.deny wins over longer entries, links and moves", async (t) => {
  const filesystem = { mounts, writable: ["/", "/p/a/private/out"], deny: ["/p/a/private"] };
  const project = createProject(t, { policy: { filesystem } });
  project.write("a/private/out/key", "hidden");
  symlinkSync("a/private/out/key", join(project.dir, "link"));
  const body = `const attempts = [
      read("/p/a/private/out/key"), write("/p/a/private/out/new", ""), read("/p/link"), fs.rename("/p/a", "/p/b"),
    ];
    return [await Promise.all(attempts.map(getCode)), await fs.readdir("/p/a"), await search("hidden", "/p")];`;
  assert.deepEqual(await runForValue(project, body), [Array(4).fill("EACCES"), [], []]);
});

test("1mcp's config, env files and home are hidden in a mount", async (t) => {
  const project = createProject(t, {
    mcps: [{ ...servers.probe, envFile: "keys.env" }],
    policy: { filesystem: { mounts: [{ source: "..", target: "/p", readonly: false }] } },
  });
  project.write("keys.env", "A=1");
  project.write("README", "");
  const body = `const paths = ["/p/project/1mcp.config.json", "/p/project/keys.env", "/p/home/keys/signing.key"];
    return [await Promise.all(paths.map((path) => getCode(read(path)))), await fs.readdir("/p", { recursive: true })];`;
  assert.deepEqual(await runForValue(project, body), [Array(3).fill("EACCES"), ["project", "project/README"]]);
});

test("an overwritten file keeps its owner", { skip: process.getuid() !== 0 && "chown needs root" }, async (t) => {
  const project = createProject(t, { policy: { filesystem: { mounts } } });
  const path = project.write("a", "old");
  chownSync(path, 1234, 5678);
  await runForValue(project, 'await write("/p/a", "new"); return 1');
  assert.deepEqual([readFileSync(path, "utf8"), statSync(path).uid, statSync(path).gid], ["new", 1234, 5678]);
});

test("a script's search returns every match, or fails", async (t) => {
  const body = `await write("/log", "ERROR\\n".repeat(25_000));
    return [await search("ERROR").then((all) => all.length, (error) => error.code), (await search("ERROR", { maxResults: 5 })).length];`;
  assert.deepEqual(await runForValue(createProject(t), body), [25_000, 5]);
  assert.deepEqual(await runForValue(createProject(t, { policy: { limits: { resultBytes: 10_000 } } }), body), [
    "EFBIG",
    5,
  ]);
});

test("a search fails on a file that the host does not let it read", (t) => {
  const project = createProject(t, { policy: { filesystem: { mounts } } });
  chmodSync(project.write("locked.log", "ERROR"), 0);
  // Root can read any file unless it drops these capabilities.
  const prefix = process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] : [];
  const [command, ...args] = [...prefix, BIN, ...project.flags, "run", "-e", 'search("ERROR", "/p")'];
  assert.match(spawnSync(command, args, { env: project.env, encoding: "utf8" }).stderr, /EPERM.*locked\.log/);
});

test("readonly inside a mount covers a path's other spellings", async (t) => {
  const filesystem = { mounts, readonly: ["/p/.git"], writable: ["/"] };
  const body = 'return Promise.all(["/p/.GIT/a", "/p/.GITHUB/a"].map((path) => getCode(write(path, ""))))';
  assert.deepEqual(await runForValue(createProject(t, { policy: { filesystem } }), body), ["EACCES", "ok"]);
});

test("a large append is whole although the relay is killed during it", async (t) => {
  const project = createProject(t, { policy: { filesystem: { mounts } } });
  const path = project.write("log", "start");
  const child = project.spawn(["run", "-e", 'write("/p/log", new Uint8Array(50e6), { mode: "append" })']);
  for (const deadline = Date.now() + 60_000; statSync(path).size === 5 && Date.now() < deadline;);
  child.kill("SIGKILL");
  await waitUntil(() => statSync(path).size === 50e6 + 5, "the whole append", 20_000);
});
