// The relay under the operating system's resource limits.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { BIN, createProject, waitUntil } from "../harness/relay.mjs";

/** Runs `1mcp ARGS` under `ulimit LIMIT`. */
function runWithLimit(project, limit, args) {
  const command = ["-c", `ulimit ${limit}; exec "$@"`, "sh", BIN, ...project.flags, ...args];
  return spawnSync("sh", command, { cwd: project.dir, env: project.env, encoding: "utf8" });
}

test("a write past ulimit -f fails with EFBIG and changes nothing", (t) => {
  const mounts = [{ source: "data", target: "/data", readonly: false }];
  const project = createProject(t, { policy: { filesystem: { mounts }, limits: { memMb: 1024 } } });
  const path = project.write("data/log", "thirteen byte");
  const code = `const attempt = (mode) => write("/data/log", "x".repeat(80e6), { mode }).catch((error) => error.code);
    return [await attempt("append"), await attempt("overwrite")];`;
  const { stdout, stderr } = runWithLimit(project, "-f 65536", ["run", "-e", code]);
  assert.equal(stdout, '["EFBIG","EFBIG"]\n', stderr);
  assert.deepEqual([readFileSync(path, "utf8"), readdirSync(join(project.dir, "data"))], ["thirteen byte", ["log"]]);
});

test("init leaves no file if it cannot write one", (t) => {
  const project = createProject(t);
  assert.equal(runWithLimit(project, "-f 0", ["init"]).status, 1);
  assert.deepEqual(readdirSync(project.dir), []);
});

test("a run and doctor name a ulimit -v that is too low", (t) => {
  const project = createProject(t);
  assert.match(runWithLimit(project, "-v 4000000", ["run", "-e", "1"]).stderr, /ulimit -v/);
  assert.match(runWithLimit(project, "-v 4000000", ["doctor"]).stdout, /problem +Scripts cannot run.*ulimit -v/);
});

test("a connection that sends no complete request is closed, and one that has sent a request stays open", async (t) => {
  const relay = await createProject(t).serveSingleRelay();
  const request = `GET /healthz HTTP/1.1\r\nHost: 127.0.0.1:${relay.port}\r\n`;
  const [active, ...stalled] = [`${request}\r\n`, "", request].map((text) => {
    const socket = connect(relay.port, "127.0.0.1").resume();
    t.after(() => socket.destroy());
    socket.write(text);
    return socket;
  });
  await waitUntil(() => stalled.every((socket) => socket.destroyed));
  assert.ok(!active.destroyed);
  active.write(`${request}\r\n`);
  assert.match(String(await once(active, "data")), /^HTTP\/1\.1 /);
});
