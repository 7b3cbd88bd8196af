async function main() { await null; return 7; }
main().then((n) => console.log(n)).catch(console.error);
// expect: 7
