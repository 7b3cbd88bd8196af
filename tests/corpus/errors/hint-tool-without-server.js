return await mcp__everything__get_sum({ a: 1, b: 2 });
// fails: everything.getSum({a: number
