const [best] = await search("add two numbers sum", { type: "tools" });
return [best.server, best.tool];
// expect: ["everything","get-sum"]
