console.log("%s has %d items (%i%%) at %f", "cart", 3, 42.9, "1.5kg");
console.log("%j and %O", { a: [1] }, { b: { c: 1 } }, "extra", { d: 1 });
console.log("%c styled %s %s", "color: red", { a: { b: 1 } });
console.log("100%", "done", "%s", 5n);
// same as Node
