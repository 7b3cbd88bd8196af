const buffer = Buffer.alloc(3);
console.log(buffer.write("a€"), buffer, buffer.write("ab", "utf16le"), buffer);
// same as Node
