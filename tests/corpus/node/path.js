import path from "node:path";
for (const p of ["/a/b/c.tar.gz", "a/../../b/", ".env", "/", "", "./x.", "//a//b", "..", "/a/.b.c/"]) {
  console.log(JSON.stringify([path.normalize(p), path.dirname(p), path.basename(p), path.extname(p), path.parse(p), path.isAbsolute(p)]));
}
console.log(path.join("/a", "..", "b", "", "c.txt"), path.join(), path.resolve("/a", "b", "/c", "../d"), path.basename("/a/b.md", ".md"));
console.log(path.relative("/a/b/c", "/a/d"), path.relative("/a", "/a"), path.format({ dir: "/out", name: "r", ext: "csv" }), path.posix.sep);
// same as Node
