const depth = (n) => (n === 0 ? 0 : depth(n - 1) + 1);
depth(5000)
// falls back to the backend
// expect: 5000
// on the native engine: ^5000$
