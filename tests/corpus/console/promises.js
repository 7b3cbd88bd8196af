const failed = Promise.reject(3);
failed.catch(() => {});
console.log(Promise.resolve({ ok: true }), new Promise(() => {}), failed);
// same as Node
// on the native engine: ^(Promise \{ <unknown> \} ?){3}$
