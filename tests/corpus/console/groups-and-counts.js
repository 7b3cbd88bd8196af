console.group("Repo");
console.log("two\nlines");
console.group();
console.info({ a: 1 });
console.groupEnd();
console.groupEnd();
console.count();
console.count("hits");
console.count("hits");
console.countReset("hits");
console.count("hits");
// same as Node
