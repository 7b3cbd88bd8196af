// Runs the sections named in the arguments, or all of them. `scripts/bench` sets things up first.
import { cpus, release, totalmem } from "node:os";

const SECTIONS = [
  "peers",
  "start",
  "browser",
  "offload",
  "packages",
  "load",
  "memory",
  "files",
  "tools",
  "search",
  "calls",
  "cluster",
];
const selected = process.argv.length > 2 ? process.argv.slice(2) : SECTIONS;
const unknown = selected.find((name) => !SECTIONS.includes(name));
if (unknown) {
  console.error(`There is no section ${unknown}. The sections are ${SECTIONS.join(", ")}.`);
  process.exit(2);
}

console.log(
  `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, Linux ${release()}, Node ${process.version}`,
);
for (const name of selected) {
  console.log(`\n## ${name}`);
  const startTime = performance.now();
  try {
    await (await import(`./sections/${name}.mjs`)).default();
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
  console.error(`\n${name} took ${Math.round((performance.now() - startTime) / 1000)} s`);
}
