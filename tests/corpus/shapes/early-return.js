const items = [];
if (items.length === 0) return "nothing to do";
throw new Error("unreachable");
// expect: nothing to do
