await everything.getSum({ a: "one" });
// fails: getSum
// fails: number
