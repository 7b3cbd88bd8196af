console.time("load");
await new Promise((resolve) => setTimeout(resolve, 5));
console.timeEnd("load");
// contains: load: 
// lacks: NaN
