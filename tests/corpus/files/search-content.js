return (await search("TODO", { path: "/src" })).map(({ path, line }) => `${path}:${line}`);
// files: {"/src/a.js": "ok\n// TODO fix\n", "/src/b.js": "fine\n"}
// expect: ["/src/a.js:2"]
