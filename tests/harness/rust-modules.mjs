// Reads the module dependency graph of a Rust crate from its source.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

const TEST_MODULE = /#\[cfg\(test\)\]\s*mod \w+ \{[^]*/;
/** Visibility restrictions, comments and string literals. */
const NOT_AN_IMPORT = /pub\(in [\w:]+\)|\/\/.*|"(?:[^"\\]|\\[^])*"|'"'/g;

/** Expands a use tree such as `a::{b, c::{d, e}}` into one path per leaf. */
function expandUseTree(tree) {
  const group = /\{([^{}]*)\}/.exec(tree);
  if (!group) return [tree.trim().split(/\s+as\s+/)[0]];
  const [before, after] = [tree.slice(0, group.index), tree.slice(group.index + group[0].length)];
  const items = group[1].split(",").filter((item) => item.trim());
  return [...new Set(items.flatMap((item) => expandUseTree(before + item.trim() + after)))];
}

/** Reads a source directory as `{"a::b": source}`. The crate root is `""`. */
export function readModules(sourceDirectory) {
  const toEntry = (file) => [
    file.replace(/(^|\/)(mod|lib)\.rs$|\.rs$/, "").replaceAll("/", "::"),
    readFileSync(join(sourceDirectory, file), "utf8"),
  ];
  const files = globSync("**/*.rs", { cwd: sourceDirectory });
  return Object.fromEntries(files.filter((file) => !/(^|\/)(main|tests|testing)\.rs$/.test(file)).map(toEntry));
}

/** Lists the modules that the module `name` refers to outside its tests, in `use` items or in qualified paths. */
function listImports(name, modules) {
  const code = modules[name].replace(TEST_MODULE, "").replace(NOT_AN_IMPORT, "");
  const useTrees = Array.from(code.matchAll(/\buse ([^;]+);/g), (match) => match[1]);
  const qualifiedPaths = code.replace(/\buse [^;]+;/g, "").match(/(?<![\w:])\w+(?:::\w+)+/g) ?? [];
  return [...useTrees.flatMap(expandUseTree), ...qualifiedPaths].map((path) => {
    let current = name.split("::").filter(Boolean);
    for (const segment of path.split("::")) {
      if (segment === "crate") current = [];
      else if (segment === "super") current.pop();
      else if (Object.hasOwn(modules, [...current, segment].join("::"))) current.push(segment);
      else if (segment !== "self") break;
    }
    return current.join("::");
  });
}

/**
 * Returns the import cycles among `modules`. An import counts for the enclosing modules too, so `a::x` importing
 * `b::y` while `b::z` imports `a::w` is a cycle between `a` and `b`.
 */
export function findImportCycles(modules) {
  const edges = new Map();
  for (const name of Object.keys(modules)) {
    for (const imported of listImports(name, modules).filter((other) => other !== name)) {
      const [from, to] = [name, imported].map((path) => path.split("::").filter(Boolean));
      let sharedDepth = 0;
      while (from[sharedDepth] === to[sharedDepth]) sharedDepth++;
      const [source, target] = [from, to].map((path) => path.slice(0, sharedDepth + 1).join("::"));
      edges.set(source, (edges.get(source) ?? new Set()).add(target));
    }
  }
  const cycles = [];
  const visited = new Set();
  const visit = (name, path) => {
    if (path.includes(name)) cycles.push([...path.slice(path.indexOf(name)), name].join(" -> "));
    if (visited.has(name)) return;
    visited.add(name);
    for (const next of edges.get(name) ?? []) visit(next, [...path, name]);
  };
  for (const name of edges.keys()) visit(name, []);
  return cycles;
}
