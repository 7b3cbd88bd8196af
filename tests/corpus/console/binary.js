console.log(new Uint8Array([1, 2, 3]), new Float64Array(2), new Uint8Array(0), Buffer.from("hi"), Buffer.alloc(60));
console.log(new Uint8Array([1, 255]).buffer);
console.log(new Uint8Array(40));
// same as Node
