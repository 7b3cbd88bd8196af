const dive = (n) => dive(n + 1) + 1;
try { dive(0); } catch (e) { return e instanceof RangeError; }
// falls back to the backend
// expect: true
// on the native engine: ^(true|false)$
