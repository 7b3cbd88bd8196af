const ids = Array.from({ length: 100 }, () => crypto.randomUUID());
console.log(new Set(ids).size, ids.every((id) => /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(id)));
console.log(crypto.getRandomValues(new Uint32Array(8)).some(Boolean));
try { crypto.getRandomValues(new Float32Array(1)); } catch (e) { console.log(e.name); }
// same as Node
