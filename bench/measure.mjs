// Timing, a process's own figures from /proc, and Markdown tables.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";

export const getQuantile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
export const summarize = (values) => ({
  median: getQuantile(values, 0.5),
  p99: getQuantile(values, 0.99),
  count: values.length,
});

let serial = 0;
/** Returns a number that no earlier run used. Each script contains and returns one, so that no cache can answer. */
export const nextNonce = () => ++serial;

/** The result of a step that measures its own time, as a peer in another process does. */
export class Timed {
  constructor(value, ms) {
    Object.assign(this, { value, ms });
  }
}

/**
 * Times `step(n)` repeatedly for `ms` and at least `minCount` times, after a warm-up of a third as long.
 * `check(value, n)` verifies every result outside the timing.
 */
export async function measureLatency(step, check, { ms = 1200, minCount = 5, warmupMs = ms / 3 } = {}) {
  const repeat = async (durationMs, count) => {
    const durations = [];
    for (const end = performance.now() + durationMs; durations.length < count || performance.now() < end;) {
      const [n, startTime] = [nextNonce(), performance.now()];
      const value = await step(n);
      const timed = value instanceof Timed ? value : new Timed(value, performance.now() - startTime);
      await check(timed.value, n);
      durations.push(timed.ms);
    }
    return durations;
  };
  await repeat(warmupMs, Math.sign(warmupMs));
  return summarize(await repeat(ms, minCount));
}

/** Measures steps per second, with each of `steps` in its own concurrent loop. */
export async function measureThroughput(steps, check, ms = 3000) {
  const round = async (durationMs) => {
    const startTime = performance.now();
    let done = 0;
    const loop = async (step) => {
      for (; performance.now() < startTime + durationMs; done++) {
        const n = nextNonce();
        const value = await step(n);
        check(value instanceof Timed ? value.value : value, n);
      }
    };
    await Promise.all(steps.map(loop));
    return (1000 * done) / (performance.now() - startTime);
  };
  await round(ms / 3);
  return round(ms);
}

/** Rewrites a function body to return `[its value, n]`. */
export const appendNonce = (body, n) =>
  body.replace(/return (?!.*\breturn )(.*?);?\s*$/s, (_, value) => `return [${value}, ${n}];`);

/** Times an agent's runs of `body`, which must return `expected` on the host that `runtime` names. */
export function measureRuns(agent, body, expected, { runtime = "backend", ...options } = {}) {
  const check = ({ text, meta, isError }, n) => {
    assert.ok(!isError, text);
    assert.deepEqual([JSON.parse(text), meta.runtime], [[expected, n], runtime]);
  };
  return measureLatency((n) => agent.run(appendNonce(body, n), { runtime }), check, options);
}

/** `RssAnon` is the process's own. The rest of `VmRSS` is mostly code, which all processes of the program share. */
export const readResidentKb = (pid, field = "VmRSS") =>
  parseInt(readFileSync(`/proc/${pid}/status`, "utf8").split(`${field}:`)[1]);

/** Nanoseconds by process and thread. A thread that has ended keeps its last reading. */
const threadTimes = {};

export function readCpuMs(pid) {
  const threads = (threadTimes[pid] ??= {});
  for (const id of readdirSync(`/proc/${pid}/task`))
    threads[id] = parseInt(readFileSync(`/proc/${pid}/task/${id}/schedstat`, "utf8"));
  return Object.values(threads).reduce((sum, time) => sum + time) / 1e6;
}

/** Formats a number with three significant figures, or as an integer. */
export const formatNumber = (value) =>
  Math.abs(value) >= 99.5 ? Math.round(value).toLocaleString("en-US") : value.toPrecision(Math.abs(value) < 1 ? 2 : 3);
export const formatRatio = (ratio) => `${formatNumber(ratio)}×`;

function formatCell(value) {
  if (typeof value === "number") return formatNumber(value);
  return value?.median === undefined ? (value ?? "") : `${formatNumber(value.median)} (${formatNumber(value.p99)})`;
}

/** Prints a table. A summary shows as `median (p99)`. */
export function printTable(header, rows) {
  const lines = [
    header,
    header.map((_, index) => (index ? "---:" : "---")),
    ...rows.map((row) => header.map((_, index) => formatCell(row[index]))),
  ];
  console.log(`\n${lines.map((line) => `| ${line.join(" | ")} |`).join("\n")}`);
}
