// A session's files on both hosts: policy, mounts, quotas and crashes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Browser } from "../harness/browser.mjs";
import { Project, createProject, servers, waitUntil } from "../harness/relay.mjs";
import { createRunner } from "../harness/runner.mjs";

const HOSTS = ["backend", "browser"];
const SECRET = "the host's secret";
const mounts = [
  { source: "docs", target: "/docs" },
  { source: "work", target: "/mnt/work", readonly: false },
];
const project = new Project({
  mcps: [{ ...servers.probe, shared: true }],
  policy: { filesystem: { mounts }, limits: { timeoutMs: 120_000 } },
  browser: { servers: ["probe"] },
});
const toHostPath = (path) => join(project.dir, path);
let relay, browser;

before(async () => {
  project.write("docs/guide/a.txt", "mounted\n");
  project.write("outside/secret.txt", SECRET);
  project.write("docs-private/secret.txt", SECRET);
  project.write("work/private/secret.txt", "private");
  project.write("work/open/a.txt", "open");
  const links = {
    file: "../outside/secret.txt",
    directory: "../outside",
    absolute: toHostPath("outside/secret.txt"),
    dangling: "../outside/new.txt",
    chain: "directory/secret.txt",
    "open/sideways": "../private/secret.txt",
    "open/up": "..",
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, toHostPath(`work/${name}`));
  execFileSync("mkfifo", [toHostPath("work/fifo")]);
  [relay, browser] = await Promise.all([project.serve(), Browser.launch("chromium", project)]);
  await browser.openOperatorTab(relay);
});
after(() => project.close());

let sessions = 0;
async function createSession(runtime, on = relay) {
  const agent = await on.connectAgent({ session: `files-${sessions++}` });
  return { agent, run: createRunner(project, agent, runtime) };
}

/** For each path: "rw", "r" or "-". */
const buildAccessScript = (paths) => `
  const access = [];
  for (const path of ${JSON.stringify(paths)}) {
    const [readable, writable] = [(await getCode(read(path))) !== "EACCES", (await getCode(write(path, "x"))) === "ok"];
    access.push(writable ? "rw" : readable ? "r" : "-");
  }
  return access;`;

const POLICY_ROWS = [
  ["with neither list, all is writable", {}, { "/a": "rw", "/b/c": "rw" }],
  [
    "the longest match decides",
    { readonly: ["/a/b"], writable: ["/a", "/a/b/c"] },
    { "/a/x": "rw", "/a/b/x": "r", "/a/b/c/x": "rw" },
  ],
  ["a written entry beats a default", { writable: ["/"] }, { "/a": "rw" }],
  ["read-only wins a tie", { readonly: ["/a"], writable: ["/a"] }, { "/a/x": "r" }],
  [
    "a path in neither list is denied",
    { readonly: ["/a"], writable: ["/b"] },
    { "/c": "-", "/ab": "-", "/b/../c": "-" },
  ],
  ["given writable, readonly is /", { writable: ["/out"] }, { "/out/x": "rw", "/output": "r" }],
  ["given readonly, nothing is writable", { readonly: ["/"] }, { "/tmp/x": "r" }],
  ["/tools is always readable", { readonly: [], writable: [] }, { "/tools/sandbox.d.ts": "r", "/a": "-" }],
  ["/tools is never writable", { writable: ["/", "/tools"] }, { "/tools/sandbox.d.ts": "r", "/tools/new": "r" }],
];

/** Each is tried for reading and for writing. */
const ESCAPES = {
  "a link to a file outside": "/mnt/work/file",
  "a link to a directory outside": "/mnt/work/directory/secret.txt",
  "an absolute link": "/mnt/work/absolute",
  "a link to a file that writing would make": "/mnt/work/dangling",
  "a chain of links": "/mnt/work/chain",
  "a link to the mount's root, then one out": "/mnt/work/open/up/file",
};

for (const host of HOSTS) {
  describe(`policy on the ${host}`, () => {
    for (const [name, filesystem, expected] of POLICY_ROWS) {
      test(name, async () => {
        const { run } = await createSession(host);
        assert.deepEqual(
          await run(buildAccessScript(Object.keys(expected)), { policy: { filesystem } }),
          Object.values(expected),
        );
      });
    }

    test("listings and searches show only what is readable, even below a denied directory", async () => {
      const { run } = await createSession(host);
      await run(`for (const path of ["/a/open/x", "/a/closed", "/b"]) await write(path, "needle")`);
      const look = `return [await fs.readdir("/a", { recursive: true }), (await search("needle")).map((hit) => hit.path)]`;
      assert.deepEqual(await run(look, { policy: { filesystem: { readonly: ["/a/open"] } } }), [
        ["open", "open/x"],
        ["/a/open/x"],
      ]);
      assert.deepEqual((await run(look))[1], ["/a/closed", "/a/open/x", "/b"]);
    });

    test("a directory that holds a read-only path cannot be removed or moved", async () => {
      const { run } = await createSession(host);
      await run(`await write("/a/kept/x", "1")`);
      const code = `return [await getCode(fs.remove("/a", { recursive: true })), await getCode(fs.rename("/a", "/b")), await read("/a/kept/x")]`;
      assert.deepEqual(await run(code, { policy: { filesystem: { readonly: ["/a/kept"], writable: ["/"] } } }), [
        "EACCES",
        "EACCES",
        "1",
      ]);
    });

    test("quotas name their keys, hold across runs, and free up", async () => {
      const { run } = await createSession(host);
      const input = { policy: { limits: { sessionBytes: 100, sessionFiles: 3 } } };
      await run(`await write("/d/a", "x".repeat(60))`, input);
      const [bytes, files] = await run(
        `return [await getMessage(write("/b", "x".repeat(41))), await getMessage(write("/e/f", ""))]`,
        input,
      );
      assert.match(bytes, /^ENOSPC.*policy\.limits\.sessionBytes/);
      assert.match(files, /^ENOSPC.*policy\.limits\.sessionFiles/);
      await run(`await write("/b", "x"); await fs.remove("/d/a"); await write("/b", "x".repeat(100))`, input);
      assert.equal(await run(`return (await fs.stat("/b")).size`), 100);
    });

    test("a read too large for the run's memory is refused, and its advice works", async () => {
      const { run } = await createSession(host);
      await run(`await write("/big", "0123456789".repeat(900_000))`);
      const code = `return [await getMessage(read("/big")), await fs.read("/big", { position: 8_999_997, length: 9 })]`;
      const [message, piece] = await run(code, { policy: { limits: { memMb: 16 } } });
      assert.match(message, /^EFBIG.*policy\.limits\.memMb.*fs\.read\(path, \{ position, length \}\)/);
      assert.equal(piece, "789");
    });

    test("what a run wrote before it failed is kept", async () => {
      const { agent, run } = await createSession(host);
      assert.equal(
        (await agent.run(`await write("/a", "1"); throw new Error("no")`, { runtime: host })).meta.exitCode,
        1,
      );
      assert.equal(await run(`return read("/a")`), "1");
    });
  });

  describe(`mounts on the ${host}`, () => {
    test("are read-only unless stated", async () => {
      const { run } = await createSession(host);
      const changes = `[write("/docs/b", ""), fs.remove("/docs/guide/a.txt"), fs.rename("/docs/guide", "/docs/x"), fs.mkdir("/docs/x")]`;
      assert.deepEqual(await run(`return Promise.all(${changes}.map(getCode))`), Array(4).fill("EROFS"));
      assert.deepEqual(await run(`return search("mounted")`), [
        { path: "/docs/guide/a.txt", line: 1, text: "mounted" },
      ]);
      await run(`await write("/mnt/work/${host}/new.txt", "written")`);
      assert.equal(readFileSync(toHostPath(`work/${host}/new.txt`), "utf8"), "written");
    });

    test("escape: .. and other spellings stay in the session", async () => {
      const { run } = await createSession(host);
      const paths = [
        "/docs/../outside/secret.txt",
        "/docs/../../outside/secret.txt",
        "/docs-private/secret.txt",
        "/docs/%2e%2e/outside/secret.txt",
      ];
      paths.push(
        toHostPath("outside/secret.txt"),
        "/../files.state",
        "/docs/..\\outside\\secret.txt",
        "/docs/guide/a.txt\0",
      );
      const codes = await run(`return Promise.all(${JSON.stringify(paths)}.map((path) => getCode(read(path))))`);
      assert.deepEqual(codes, [...Array(6).fill("ENOENT"), "EINVAL", "EINVAL"]);
    });

    for (const [name, path] of Object.entries(ESCAPES)) {
      test(`escape: ${name}`, async () => {
        const { run } = await createSession(host);
        const attempts = `[read(path), fs.stat(path), write(path, "x"), write(path, "x", { mode: "append" }), search("e", { path })]`;
        assert.deepEqual(
          await run(`const path = "${path}"; return Promise.all(${attempts}.map(getCode))`),
          Array(5).fill("EACCES"),
        );
        assert.deepEqual(
          [readdirSync(toHostPath("outside")), readFileSync(toHostPath("outside/secret.txt"), "utf8")],
          [["secret.txt"], SECRET],
        );
      });
    }

    test("escape: a link inside the mount to a denied path", async () => {
      const { run } = await createSession(host);
      const code = `return [await getCode(read("/mnt/work/open/sideways")), await search("private")]`;
      assert.deepEqual(await run(code, { policy: { filesystem: { readonly: ["/mnt/work/open"] } } }), ["EACCES", []]);
      assert.equal(await run(`return read("/mnt/work/open/sideways")`), "private");
    });

    test("escape: a search or a recursive removal through a link", async () => {
      const { run } = await createSession(host);
      project.write(`work/doomed/a.txt`, "");
      symlinkSync("../../outside", toHostPath("work/doomed/out"));
      assert.deepEqual(
        await run(
          `const hits = await search("host's"); await fs.remove("/mnt/work/doomed", { recursive: true }); return hits`,
        ),
        [],
      );
      assert.deepEqual(
        [existsSync(toHostPath("work/doomed")), existsSync(toHostPath("outside/secret.txt"))],
        [false, true],
      );
    });

    test("escape: a link moved to where it leads out", async () => {
      const { run } = await createSession(host);
      symlinkSync("../outside/secret.txt", toHostPath(`work/open/${host}-link`));
      const code = `await fs.rename("/mnt/work/open/${host}-link", "/mnt/work/${host}-link"); return getCode(read("/mnt/work/${host}-link"))`;
      assert.equal(await run(code), "EACCES");
    });

    test("a FIFO cannot hang the relay", async () => {
      const { run } = await createSession(host);
      const code = `return [await getCode(read("/mnt/work/fifo")), await getCode(write("/mnt/work/fifo", "x")), await search("zzz", "/mnt/work")]`;
      assert.deepEqual(await run(code), ["EINVAL", "EINVAL", []]);
    });
  });
}

test("the config's lists bind both hosts and the file tools, and a run cannot widen them", async (t) => {
  const strict = await createProject(t, {
    policy: { filesystem: { readonly: ["/"], writable: ["/tmp", "/out"] } },
  }).serve();
  const page = await browser.openOperatorTab(strict);
  for (const host of HOSTS) {
    const { agent, run } = await createSession(host, strict);
    assert.deepEqual(
      await run(buildAccessScript(["/tmp/a", "/out/b/c", "/a"]), { policy: { filesystem: { writable: ["/"] } } }),
      ["rw", "rw", "r"],
    );
    const { isError, text } = await agent.call("write", { path: "/a", content: "" });
    assert.ok(isError);
    assert.match(text, /EACCES.*policy\.filesystem\.writable.*\/out, \/tmp/);
  }
  await page.close();
});

test("/local on the backend says that it needs a browser", async (t) => {
  const agent = await createProject(t).connectStdio();
  for (const { isError, text } of [
    await agent.run(`read("/lo" + "cal/a")`, { runtime: "backend" }),
    await agent.call("read", { path: "/local/a" }),
  ]) {
    assert.ok(isError);
    assert.match(text, /needs a browser/);
  }
});

test("after kill -9 during writes, every acknowledged file is whole", async (t) => {
  const crashing = createProject(t);
  const [size, acknowledged] = [400_000, { replaced: 0, appended: 0, made: 0 }];
  const filled = (n) =>
    String(n)
      .padStart(8, "0")
      .repeat(size / 8);
  const writers = {
    replaced: (n) => ({ path: "/replaced", content: filled(n) }),
    appended: (n) => ({ path: "/appended", content: filled(n), mode: "append" }),
    made: (n) => ({ path: `/made/${n}/file`, content: filled(n) }),
  };
  for (let round = 0; ; round++) {
    const crashingRelay = await crashing.serve();
    const agent = await crashingRelay.connectAgent();
    // A write that was never acknowledged may be there or not, but never in part.
    const stored = await createRunner(
      project,
      agent,
      "backend",
    )(`
      const numberIn = (text) => (text === text.slice(0, 8).repeat(${size / 8}) ? Number(text.slice(0, 8)) : "torn");
      if ((await fs.exists("/churn")) && (await fs.stat("/churn")).size !== 4e6) throw new Error("/churn is torn");
      if (!(await fs.exists("/made"))) return { replaced: 0, appended: [], made: [] };
      const [appended, made] = [[], []];
      for await (const piece of fs.chunks("/appended", { size: ${size} })) appended.push(numberIn(piece.toString()));
      for (const name of await fs.readdir("/made")) made[name - 1] = numberIn(await read("/made/" + name + "/file"));
      return { replaced: numberIn(await read("/replaced")), appended, made };`);
    const counts = { replaced: stored.replaced, appended: stored.appended.length, made: stored.made.length };
    for (const list of [stored.appended, stored.made])
      assert.deepEqual(
        list,
        list.map((_, index) => index + 1),
      );
    for (const kind in counts)
      assert.ok([0, 1].includes(counts[kind] - acknowledged[kind]), `${kind}: ${counts[kind]}`);
    Object.assign(acknowledged, counts);
    if (round === 5) return;

    const stop = new AbortController();
    const writing = Object.keys(writers).map(async (kind) => {
      for (;;) {
        const reply = await agent
          .call("write", writers[kind](acknowledged[kind] + 1), { signal: AbortSignal.any([stop.signal]) })
          .catch(() => null);
        if (!reply) return;
        assert.ok(!reply.isError, reply.text);
        acknowledged[kind]++;
      }
    });
    // The client's own writes leave gaps, so a script keeps a change in progress at the moment of the kill.
    const churn = agent
      .run(`for (const data = new Uint8Array(4e6); ; ) await write("/churn", data)`, {}, { signal: stop.signal })
      .catch(() => {});
    await waitUntil(() => Object.keys(counts).every((kind) => acknowledged[kind] > counts[kind] + 1));
    await crashingRelay.stop("SIGKILL");
    stop.abort();
    await Promise.all([...writing, churn]);
  }
});

test("two processes share a named session", async () => {
  const agents = [
    await relay.connectAgent({ session: "shared" }),
    await project.connectStdio({ args: ["--session", "shared"] }),
  ];
  await Promise.all(
    agents.map((agent, n) =>
      agent.runOrThrow(`for (let i = 0; i < 100; i++) await write("/log", "${n}", { mode: "append" })`),
    ),
  );
  assert.equal(
    [...(await agents[0].runOrThrow(`read("/log")`))].toSorted().join(""),
    "0".repeat(100) + "1".repeat(100),
  );
  await agents[1].runOrThrow(`write("/log", "replaced")`);
  assert.equal(await createRunner(project, agents[0], "browser")(`return read("/log")`), "replaced");
});
