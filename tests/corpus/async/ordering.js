setTimeout(() => console.log("timer 20"), 20);
setTimeout(() => console.log("timer 0"), 0);
queueMicrotask(() => console.log("microtask"));
Promise.resolve().then(() => console.log("then"));
console.log("sync");
// same as Node
