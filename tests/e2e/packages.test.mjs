// npm packages and session modules: from the real registry on both hosts, and from a faulty local one.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { dependencies, work } from "../fixtures/packages/published.mjs";
import { Registry, archive } from "../fixtures/packages/registry.mjs";
import * as sources from "../fixtures/packages/sources.mjs";
import { Browser } from "../harness/browser.mjs";
import { Project, createProject, servers, waitUntil } from "../harness/relay.mjs";

/** One cache for all the tests, so that the bundler is fetched once. */
const shared = new Project();
const cacheDir = join(shared.root, "cache");
after(() => shared.close());

const listCachedFiles = (dir) => readdirSync(join(dir, "packages")).map((name) => join(dir, "packages", name));

async function assertRunFails(agent, code, expected, input) {
  const result = await agent.run(code, input);
  assert.ok(result.isError, result.text);
  assert.match(result.text, expected);
  return result.text;
}

describe("on both hosts", () => {
  const network = { allowedDomains: ["localhost"], blockPrivateRanges: false };
  const project = new Project({ cacheDir, npm: { dependencies }, policy: { network } });
  const echo = createServer(async (request, response) => {
    const body = { method: request.method, url: request.url, body: await text(request) };
    response
      .writeHead(request.url === "/none" ? 404 : 200, { "content-type": "application/json" })
      .end(JSON.stringify(body));
  });
  let agent;

  before(async () => {
    await once(echo.listen(0, "127.0.0.1"), "listening");
    project.defer(() => (echo.close(), echo.closeAllConnections()));
    const relay = await project.serve();
    await (await Browser.launch("chromium", project)).openOperatorTab(relay);
    agent = await relay.connectAgent();
    for (const [path, content] of Object.entries(sources.files)) await agent.call("write", { path, content });
  });
  after(() => project.close());

  for (const runtime of ["backend", "browser"]) {
    const assertReturns = async (code, expected) => {
      const result = await agent.run(code, { runtime });
      assert.deepEqual(
        [result.text, result.isError, result.meta.runtime],
        [expected, false, runtime],
        `${code}\n${result.text}`,
      );
    };

    for (const [name, [code, expected]] of Object.entries(work)) {
      test(`${name} does real work (${runtime})`, () => assertReturns(code, JSON.stringify(expected)));
    }

    test(`axios gets, posts and sees a failure (${runtime})`, () =>
      assertReturns(
        `import axios from "axios";
         const api = axios.create({ baseURL: "http://localhost:${echo.address().port}" });
         const [got, posted] = [await api.get("/a", { params: { q: "b c" } }), await api.post("/b", { n: 1 })];
         const status = await api.get("/none").catch((error) => error.response.status);
         [got.data.url, posted.data.method, posted.data.body, status, typeof require("axios").get]`,
        JSON.stringify(["/a?q=b+c", "POST", '{"n":1}', 404, "function"]),
      ));

    test(`what one run does to a package is not seen by the next (${runtime})`, async () => {
      const code = `import _ from "lodash"; const before = [_.uniqueId(), typeof _.sum]; _.sum = 0; before`;
      await assertReturns(code, '["1","function"]');
      await assertReturns(code, '["1","function"]');
    });

    for (const kind of ["modules", "endings", "typescript"]) {
      test(`scripts compile: ${kind} (${runtime})`, async () => {
        for (const [code, expected] of sources[kind]) await assertReturns(code, expected);
      });
    }

    test(`a saved routine uses a package, changes between runs and has its own stack frames (${runtime})`, async () => {
      const code = `import { total } from "/out/routine";\nconst n: number = total([1, 2]); n`;
      await agent.call("write", { path: "/out/routine.ts", content: `export { sum as total } from "lodash"` });
      await assertReturns(code, "3");
      await agent.call("write", {
        path: "/out/routine.ts",
        content: `type T = 1;\nexport function total(): T {\n  throw new Error("no");\n}`,
      });
      await assertRunFails(agent, code, /\/out\/routine\.ts:3:\d+[^]*script\.js:2:\d+/, { runtime });
    });
  }
});

test("a module is read under the filesystem policy, from a mount too, and its tools are granted", async (t) => {
  const mounts = [{ source: shared.dir, target: "/lib" }];
  shared.write("greet.ts", "export const greet = (message: string) => everything.echo({ message });");
  const agent = await createProject(t, {
    mcps: [servers.everything],
    policy: { filesystem: { mounts } },
  }).connectStdio();
  const code = `import { greet } from "/lib/greet.ts"; greet("hi")`;
  assert.equal(await agent.runOrThrow(code), "Echo: hi");
  assert.equal(
    await agent.runOrThrow(`const everything = await everything.echo({ message: "me" }); everything`),
    "Echo: me",
  );
  await assertRunFails(agent, code, /Cannot import \/lib\/greet\.ts/, {
    policy: { filesystem: { readonly: ["/out"] } },
  });
});

/** A project whose scripts may ask for the local registry's packages. */
async function createRegistryProject(t, config = {}, options = {}) {
  const project = createProject(
    t,
    { cacheDir, policy: { packages: { allow: ["@test/*", "@private/*"] } }, ...config },
    options,
  );
  return { project, registry: await Registry.start(project) };
}

const createModuleFiles = (value) => ({ "index.js": `module.exports = ${JSON.stringify(value)}` });

describe("with a local registry", () => {
  test("random bytes that a package draws at import differ in every run, on both hosts", async (t) => {
    const { project, registry } = await createRegistryProject(t);
    registry.publish("@test/id", "1.0.0", { "index.js": "module.exports = crypto.randomUUID()" });
    const relay = await project.serve();
    await (await Browser.launch("chromium", project)).openOperatorTab(relay);
    const agent = await relay.connectAgent();
    const ids = new Set();
    for (const runtime of ["backend", "backend", "browser", "browser"]) {
      ids.add(await agent.runOrThrow('import id from "@test/id"; return id', { runtime }));
    }
    assert.equal(ids.size, 4);
  });

  test("by default only the config's packages are allowed, and a denied import sends nothing", async (t) => {
    const { project, registry } = await createRegistryProject(t, {
      policy: {},
      npm: { dependencies: { "@test/a": "1" } },
    });
    registry.publish("@test/a", "1.0.0", createModuleFiles(1));
    const agent = await project.connectStdio();
    await assertRunFails(agent, `import "@test/secret"`, /"packages": \{"allow": \["@test\/secret"\]\}/);
    await assertRunFails(agent, `require("@test/secret")`, /"dependencies": \{"@test\/secret": "2"\}/, {
      npm: { dependencies: { "@test/secret": "2" } },
    });
    await assertRunFails(agent, `require("@test/secret")`, /PolicyError/, { policy: { packages: { allow: ["*"] } } });
    await assertRunFails(agent, `require("@test/a")`, /semver range or a tag/, {
      npm: { dependencies: { "@test/a": `${registry.url}/secret` } },
    });
    assert.deepEqual(registry.requests, []);
    assert.equal(await agent.runOrThrow(`require("@test/a")`), "1");
  });

  test("ranges, aliases, exports maps, browser builds, JSON and two versions of one package resolve", async (t) => {
    const { project, registry } = await createRegistryProject(t);
    for (const version of ["1.0.0", "1.2.0", "2.0.0"])
      registry.publish("@test/leaf", version, createModuleFiles(version));
    const marker = join(project.root, "script-ran");
    const files = {
      "node.js": `import "node:net"`,
      "web.js": `export { default as leaf } from "@test/leaf"; export { default as old } from "old"; export { n } from "#data"; import "zlib";`,
      "data.json": `{"n": 5}`,
      "parts/one.cjs": `module.exports = require("node:path").join("a", "b")`,
    };
    const manifest = {
      type: "module",
      exports: { ".": { browser: "./web.js", default: "./node.js" }, "./parts/*": "./parts/*.cjs" },
      imports: { "#data": "./data.json" },
      browser: { zlib: false },
      dependencies: { "@test/leaf": "^1.0.0", old: "npm:@test/leaf@1.0.0" },
      scripts: { postinstall: `touch ${marker}` },
    };
    registry.publish("@test/top", "1.0.0", files, { manifest });
    const agent = await project.connectStdio();
    const code = `import { leaf, old, n } from "@test/top"; [leaf, old, n, require("@test/top/parts/one"), require("@test/leaf")]`;
    const [leaf, ...rest] = JSON.parse(await agent.runOrThrow(code));
    assert.match(leaf, /^1\./);
    assert.deepEqual(rest, ["1.0.0", 5, "a/b", "2.0.0"]);
    assert.equal(
      await agent.runOrThrow(`require("@test/leaf")`, { npm: { dependencies: { "@test/leaf": "^1" } } }),
      "1.2.0",
    );
    assert.equal(await agent.runOrThrow(`require("npm:@test/leaf@~1.0")`), "1.0.0");
    await assertRunFails(agent, `import "@test/top/node.js"`, /not among its package's "exports"/);
    assert.ok(!existsSync(marker));
  });

  test("a lock file pins versions, and no metadata is asked for", async (t) => {
    const { project, registry } = await createRegistryProject(t, {
      npm: { dependencies: { "@test/a": "^1", "@test/b": "^2" }, lockfile: "package-lock.json" },
    });
    const a = registry.publish("@test/a", "1.0.0", { "index.js": `module.exports = "a1 " + require("@test/b")` });
    const b = registry.publish("@test/b", "1.0.0", createModuleFiles("b1"));
    registry.publish("@test/a", "1.1.0", createModuleFiles("newer"));
    const packages = {
      "node_modules/@test/a": { version: "1.0.0", integrity: a.integrity, dependencies: { "@test/b": "*" } },
      "node_modules/@test/b": { version: "1.0.0", integrity: b.integrity, resolved: b.tarball },
    };
    project.write("package-lock.json", { lockfileVersion: 3, packages });
    const agent = await project.connectStdio();
    assert.equal(await agent.runOrThrow(`require("@test/a")`), "a1 b1");
    assert.deepEqual(
      registry.requests.filter((path) => !path.endsWith(".tgz")),
      [],
    );
    await assertRunFails(agent, `require("@test/b")`, /asks for \^2, but npm.lockfile has 1.0.0/);
  });

  test("a token goes to its own registry alone, and into no error", async (t) => {
    const { project, registry } = await createRegistryProject(t, {}, { env: { NPM_TOKEN: "token-5150" } });
    appendFileSync(
      join(project.dir, ".npmrc"),
      `${registry.url.replace("http:", "")}/private/:_authToken=\${NPM_TOKEN}\n`,
    );
    registry.publish("@private/a", "1.0.0", createModuleFiles("private"));
    registry.publish("@test/open", "1.0.0", createModuleFiles("open"));
    const seen = new Set();
    registry.intercept = (request, response) => {
      seen.add(`${request.url.startsWith("/private/")} ${request.headers.authorization}`);
      return request.url.includes("denied") && response.writeHead(401).end();
    };
    const agent = await project.connectStdio();
    assert.equal(await agent.runOrThrow(`require("@private/a") + require("@test/open")`), "privateopen");
    assert.doesNotMatch(await assertRunFails(agent, `require("@private/denied")`, /401.*token in \.npmrc/), /5150/);
    assert.deepEqual([...seen].toSorted(), ["false undefined", "true Bearer token-5150"]);
  });

  test("a missing built-in fails with both names, unless the package does without", async (t) => {
    const { project, registry } = await createRegistryProject(t);
    registry.publish("@test/imports", "1.0.0", { "index.js": `import { spawn } from "node:child_process"; spawn()` });
    registry.publish("@test/requires", "1.0.0", { "index.js": `require("net")` });
    registry.publish("@test/tries", "1.0.0", {
      "index.js": `try { require("net") } catch { module.exports = "fine" }`,
    });
    const agent = await project.connectStdio();
    await assertRunFails(
      agent,
      `import "@test/imports"`,
      /@test\/imports@1.0.0 needs the Node built-in "child_process"/,
    );
    await assertRunFails(agent, `import "@test/requires"`, /@test\/requires@1.0.0 needs the Node built-in "net"/);
    assert.equal(await agent.runOrThrow(`require("@test/tries")`), "fine");
  });

  test("the bundler reads nothing outside the installed packages", async (t) => {
    const { project, registry } = await createRegistryProject(t);
    const secret = project.write("host/secret.json", '"host-secret"');
    const up = "../".repeat(12) + secret.slice(1);
    const attempts = {
      absolute: [{ "index.js": `export { default } from ${JSON.stringify(secret)}` }],
      relative: [{ "index.js": `module.exports = require(${JSON.stringify(up)})` }],
      glob: [
        {
          "index.js": `const name = "secret"; module.exports = require(\`${up.replace("secret.json", "")}\${name}.json\`)`,
        },
      ],
      main: [{}, { manifest: { main: up } }],
      browser: [createModuleFiles(0), { manifest: { browser: { "./index.js": secret } } }],
    };
    const agent = await project.connectStdio();
    for (const [name, published] of Object.entries(attempts)) {
      registry.publish(`@test/${name}`, "1.0.0", ...published);
      assert.doesNotMatch(
        await assertRunFails(
          agent,
          `require("@test/${name}")`,
          /not in it|not a module|not found in bundle|outside the installed/,
        ),
        /host-secret/,
      );
    }
  });

  test("each fault gives a clear error and leaves the cache intact", async (t) => {
    const { project, registry } = await createRegistryProject(t, { relay: { cacheBytes: 128 << 20 } });
    const faults = [
      [{ served: archive([["package/index.js", "module.exports = 'swapped'"]]) }, /failed the integrity check/],
      [{ extra: [["package/../../escaped.js", ""]] }, /escaped\.js" is a path outside the package/],
      [{ extra: [[join(project.root, "escaped.js"), ""]] }, /is a path outside the package/],
      [{ extra: [["package/soft", "", { type: "2", target: project.root }]] }, /soft" is a link/],
      [{ extra: [["package/hard", "", { type: "1", target: "package/index.js" }]] }, /hard" is a link/],
      [{ extra: [["package/zeros.md", Buffer.alloc(33 << 20)]] }, /expand past the limit of 32 MiB.*relay\.cacheBytes/],
      [
        { manifest: { dependencies: { "@test/unknown": "1" } } },
        /@test\/unknown: the registry at .* has no such package/,
      ],
      [{ manifest: { dependencies: { "@test/faulty": "^9" } } }, /@test\/faulty.*\^9/],
    ];
    const agent = await project.connectStdio();
    for (const [fault, expected] of faults) {
      registry.publish("@test/faulty", "1.0.0", createModuleFiles("faulty"), fault);
      await assertRunFails(agent, `require("@test/faulty")`, expected);
    }
    await assertRunFails(agent, `require("@test/faulty@3")`, /@test\/faulty.*3/);
    await assertRunFails(agent, `require("@test/faulty@beta")`, /beta.*@test\/faulty/);
    registry.intercept = (_, response) => response.writeHead(503).end();
    await assertRunFails(agent, `require("@test/other")`, /unreachable.*503/);
    registry.intercept = undefined;
    registry.publish("@test/faulty", "1.0.0", createModuleFiles("fixed"));
    assert.equal(await agent.runOrThrow(`require("@test/faulty")`), "fixed");
    assert.deepEqual(
      readdirSync(project.root).filter((name) => name.includes("escaped")),
      [],
    );
    registry.stop();
    await assertRunFails(agent, `require("@test/other")`, /@test\/other: the registry at .* is unreachable/);
  });

  test("runs that ask at once share one install, which reports progress and serves offline afterwards", async (t) => {
    const { project, registry } = await createRegistryProject(t);
    registry.publish("@test/once", "1.0.0", { ...createModuleFiles("once"), "more.js": `module.exports = "more"` });
    const agent = await project.connectStdio();
    const steps = [];
    const onprogress = ({ message }) => steps.push(message);
    const results = await Promise.all(
      Array.from({ length: 8 }, () => agent.run(`require("@test/once")`, {}, { onprogress })),
    );
    assert.deepEqual(new Set(results.map((result) => result.text)), new Set(["once"]));
    assert.deepEqual(registry.requests, ["/@test/once", "/@test/once/-/once-1.0.0.tgz"]);
    assert.match(steps.join("\n"), /@test\/once/);

    registry.stop();
    const restarted = await project.connectStdio();
    assert.equal(await restarted.runOrThrow(`require("@test/once")`), "once");
    assert.equal(await restarted.runOrThrow(`require("@test/once/more")`), "more");
  });

  test("the cache survives a kill during an install and damage to every file, and stays within its bound", async (t) => {
    const dir = join(shared.root, "small-cache");
    const cacheBytes = 16 << 20;
    const { project, registry } = await createRegistryProject(t, { cacheDir: dir, relay: { cacheBytes } });
    const publishLargePackage = (name) =>
      registry.publish(name, "1.0.0", { ...createModuleFiles(name), "noise.md": randomBytes(3 << 20) });
    const run = async (name) =>
      assert.equal((await project.runCli(["run", "-e", `require("${name}")`])).stdout.trim(), name);
    publishLargePackage("@test/a");
    registry.intercept = (request, response) => request.url.endsWith(".tgz") && (response.write("the start"), true);
    const killed = project.spawn(["run", "-e", `require("@test/a")`]);
    killed.stdin.end();
    await waitUntil(() => registry.requests.some((path) => path.endsWith(".tgz")));
    killed.kill("SIGKILL");
    await killed.exited;
    registry.intercept = undefined;
    await run("@test/a");

    for (const path of listCachedFiles(dir).filter((name) => !name.endsWith(".json"))) writeFileSync(path, "damaged");
    await run("@test/a");

    for (const name of ["@test/b", "@test/c"]) {
      publishLargePackage(name);
      await run(name);
    }
    assert.ok(listCachedFiles(dir).reduce((sum, path) => sum + statSync(path).size, 0) <= cacheBytes);
  });
});
