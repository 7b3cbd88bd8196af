// The dependency rules of docs/architecture.md.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../harness/relay.mjs";
import { findImportCycles, readModules } from "../harness/rust-modules.mjs";

const { packages } = JSON.parse(execFileSync("cargo", ["metadata", "--no-deps", "--format-version=1"], { cwd: ROOT }));
const listDependencies = (name) =>
  packages
    .find((crate) => crate.name === name)
    .dependencies.filter(({ kind }) => kind === null)
    .map((dependency) => dependency.name);

for (const directory of ["relay", "crates/core", "crates/cluster"]) {
  test(`${directory} has no import cycle`, () => {
    const modules = readModules(join(ROOT, directory, "src"));
    assert.ok(Object.keys(modules).length > 5);
    assert.deepEqual(findImportCycles(modules), []);
  });
}

test("the check finds cycles through use trees, qualified paths, submodules and parents", () => {
  const findCycles = (modules) => findImportCycles({ "": "", a: "", b: "", "a::x": "", "b::y": "", ...modules });
  assert.deepEqual(findCycles({ a: "use crate::{b::{B, C}};", b: "fn f() { super::a::g() }" }), ["a -> b -> a"]);
  assert.deepEqual(findCycles({ "a::x": "use crate::b::B;", "b::y": "use crate::a::A;" }), ["a -> b -> a"]);
  assert.deepEqual(findCycles({ a: "pub use x::X;", "a::x": "use super::A;" }), ["a -> a::x -> a"]);
  assert.deepEqual(findCycles({ a: "use crate::b::B;", b: "// crate::a::A" }), []);
});

test("the core depends on no transport, command line or cluster", () => {
  const forbidden = ["axum", "clap", "rmcp", "async-nats", "onemcp-cluster"];
  assert.deepEqual(
    listDependencies("onemcp-core").filter((name) => forbidden.includes(name)),
    [],
  );
});

test("docs/architecture.md lists every module of the core", () => {
  const page = readFileSync(join(ROOT, "docs/architecture.md"), "utf8");
  const topLevel = Object.keys(readModules(join(ROOT, "crates/core/src"))).filter((name) => /^\w+$/.test(name));
  assert.deepEqual(
    topLevel.filter((name) => !page.includes(`| \`${name}\` |`)),
    [],
  );
});
