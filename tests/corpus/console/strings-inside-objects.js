console.log(["it's", 'say "hi"', `both ' and "`, "tab\there", "back\\slash", "\u0001", "\ud83d"]);
console.log({ "content-type": "a", 1: "b", $ref: "c", snake_case: "d", [Symbol("s")]: "e" });
console.log({ body: "A first line that is quite long, to pass the limit.\nA second line, also long enough.\nEnd" });
// same as Node
