return (await search("**/*.md", { type: "files", path: "/docs" })).map((match) => match.path);
// files: {"/docs/guide/a.md": "x", "/docs/b.txt": "y"}
// expect: ["/docs/guide/a.md"]
