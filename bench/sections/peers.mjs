// Measures 1mcp and each peer on the same workloads. The regular expression ONLY selects candidates by name.
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { candidates } from "../candidates.mjs";
import { printTable, formatRatio } from "../measure.mjs";
import { callWorkloads, getComputeWorkloads } from "../workloads.mjs";

const TIMEOUT_MS = 90_000;

async function measure(name) {
  // isolated-vm asks for this flag.
  const options = { execArgv: ["--no-node-snapshot"], stdio: ["ignore", "ignore", "pipe", "ipc"], timeout: TIMEOUT_MS };
  const child = fork(join(import.meta.dirname, "../measure-candidate.mjs"), [name], options);
  const results = {};
  let log = "";
  child.on("message", ({ workload, result }) => (results[workload] = result));
  child.stderr.on("data", (text) => (log = (log + text).slice(-2000)));
  const [code] = await once(child, "exit");
  if (code !== 0) console.error(`${name} ended with ${code ?? "a signal"}:\n${log}`);
  const failed = code !== 0 || Object.values(results).some((result) => typeof result === "string");
  if (failed && candidates[name].kind === "1mcp") process.exitCode = 1;
  return {
    name,
    ...candidates[name],
    result: (workload) => results[workload] ?? (code === 0 ? "" : "could not be run"),
  };
}

export default async function () {
  const all = [];
  for (const name of Object.keys(candidates)) if (name.match(process.env.ONLY)) all.push(await measure(name));
  const filterByTable = (part) => all.filter(({ tables }) => tables.includes(part));
  const rows = (part, workloads) => filterByTable(part).map(({ name, result }) => [name, ...workloads.map(result)]);
  const [calls, compute] = [[...Object.keys(callWorkloads), "rate"], Object.keys(getComputeWorkloads())];
  const header = calls.with(-1, "runs a second, 64 clients");
  printTable(["ms: median (p99)", ...header], rows("calls", calls));

  const cost = ({ result }, workload) => (workload === "rate" ? 1 / result(workload) : result(workload).median);
  const best = (workload) =>
    Math.min(
      ...all.filter(({ kind }) => kind === "product").map((peer) => cost(peer, workload.split(",")[0]) || Infinity),
    );
  const formatSpeedup = (candidate, workload) =>
    Number.isFinite(best(workload) / cost(candidate, workload)) && candidate.result(workload)
      ? formatRatio(best(workload) / cost(candidate, workload))
      : "";
  const ownCandidates = all.filter(({ kind }) => kind === "1mcp");
  printTable(
    ["times as fast as the best product", ...header],
    ownCandidates.map((candidate) => [candidate.name, ...calls.map((workload) => formatSpeedup(candidate, workload))]),
  );
  printTable(["compute, ms: median (p99)", ...compute], rows("compute", compute));
}
