// A project whose one server is tests/fixtures/ledger-server.mjs.
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Project, ROOT, waitUntil } from "./relay.mjs";

export class LedgerProject extends Project {
  /** `entry` extends the server's entry, and the other keys the config. */
  constructor({ entry, ...config } = {}) {
    super();
    this.ledger = this.write("ledger", "");
    const args = [join(ROOT, "tests/fixtures/ledger-server.mjs")];
    const server = { name: "ledger", command: process.execPath, args, env: { LEDGER: this.ledger }, shared: true };
    const settings = { mcps: [{ ...server, ...entry }], browser: { servers: ["ledger"] }, ...config };
    this.flags = ["-c", this.write("1mcp.config.json", settings)];
  }

  /** Returns the arguments of each side effect so far. */
  readCalls() {
    return readFileSync(this.ledger, "utf8").split("\n").slice(0, -1).map(JSON.parse);
  }

  readKeys() {
    return this.readCalls().map(({ key }) => key);
  }

  waitForKey(key) {
    return waitUntil(() => this.readKeys().includes(key), `the call ${key}`);
  }

  /** Makes calls with `key` fail or hold, by `kind`, until the returned function is called. */
  inject(kind, key) {
    const path = `${this.ledger}.${kind}.${key}`;
    writeFileSync(path, "");
    return () => rmSync(path, { force: true });
  }
}

/** Creates a project that is closed when the test `t` ends. */
export function createLedgerProject(t, config) {
  const project = new LedgerProject(config);
  t.after(() => project.close());
  return project;
}

/** Makes every write to a file by the process `pid` fail, as a full disk does. Returns the function that ends that. */
export function blockFileWrites(pid) {
  const setLimit = (bytes) => execFileSync("prlimit", [`--pid=${pid}`, `--fsize=${bytes}:`]);
  setLimit(0);
  return () => setLimit("unlimited");
}

/** Returns the integers from 0 to `count` - 1. */
export const range = (count) => Array.from({ length: count }, (_, index) => index);
