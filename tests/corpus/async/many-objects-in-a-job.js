const made = await Promise.resolve().then(() => Array.from({ length: 200_000 }, (_, i) => ({ i })));
return made.length;
// expect: 200000
