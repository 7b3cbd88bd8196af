console.log("ran");
await everything.getSun({ a: 1, b: 2 });
// fails: getSum
// rejected before running
