const after = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value));
console.log(await Promise.all([after(5, "a"), "b"]));
console.log(await Promise.allSettled([after(1, 1), Promise.reject("no")]));
console.log(await Promise.any([Promise.reject(1), after(1, "any")]), await Promise.race([new Promise(() => {}), after(1, "fast")]));
// same as Node
