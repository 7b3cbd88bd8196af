const controller = new AbortController();
const either = AbortSignal.any([controller.signal, new AbortController().signal]);
controller.signal.onabort = () => console.log("handler");
console.log(controller.signal);
controller.abort();
console.log(either.aborted, either.reason.name, either.reason.message, either.reason instanceof DOMException);
try { AbortSignal.abort("why").throwIfAborted(); } catch (reason) { console.log(reason); }
// same as Node
