const signal = AbortSignal.timeout(1);
const keepAlive = setInterval(() => {}, 1000);
await new Promise((resolve) => signal.addEventListener("abort", resolve));
clearInterval(keepAlive);
console.log(signal.reason.name);
console.log(AbortSignal.timeout(3_600_000).aborted);
// same as Node
