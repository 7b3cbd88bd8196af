return { tags: new Set(["x", "y"]) };
// expect: {"tags":["x","y"]}
