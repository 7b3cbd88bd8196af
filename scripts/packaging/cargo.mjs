// Reads the workspace's dependencies from Cargo.
import { execFileSync } from "node:child_process";

/**
 * @typedef {object} Crate
 * @property {string} name
 * @property {string} version
 * @property {string | null} source `null` for the workspace's own.
 * @property {string | null} license
 * @property {string | null} repository
 * @property {string[]} authors
 * @property {string} manifest_path
 */

/** @param {string[]} args */
const runCargo = (...args) => execFileSync("cargo", [...args, "--locked"], { encoding: "utf8", maxBuffer: Infinity });

/** @type {{packages: Crate[], target_directory: string}} */
export const metadata = JSON.parse(runCargo("metadata", "--format-version=1"));

/** Lists the third-party crates in this platform's binary and its wasm modules. */
export function listEmbeddedCrates() {
  const tree = ["tree", "--edges=normal,no-proc-macro", "--prefix=none"];
  const wasm = ["onemcp-engine", "onemcp-browser-worker", "onemcp-web"].map((name) => `--package=${name}`);
  const listed = runCargo(...tree, "--package=onemcp") + runCargo(...tree, "--target=wasm32-unknown-unknown", ...wasm);
  const used = new Set(listed.match(/^\S+ v\S+/gm));
  return metadata.packages.filter(({ name, version, source }) => source && used.has(`${name} v${version}`));
}
