const joined = Buffer.concat([Buffer.from("ab"), Uint8Array.of(99), Buffer.alloc(3, "xy")]);
console.log(joined.toString(), joined.indexOf("cx"), joined.lastIndexOf("x"), joined.includes("zz"), joined.subarray(1, 3), `${joined.slice(-2)}`);
joined.slice(0, 1).write("Z");
const target = Buffer.alloc(4);
console.log(joined.copy(target, 1), target, Buffer.compare(joined, target), Buffer.isBuffer(joined), joined instanceof Uint8Array, joined instanceof Buffer);
console.log(Buffer.from(JSON.parse(JSON.stringify(joined))).equals(joined), joined.map((b) => b + 1));
// same as Node
