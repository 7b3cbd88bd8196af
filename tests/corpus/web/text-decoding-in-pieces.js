const decoder = new TextDecoder();
const pieces = [...new TextEncoder().encode("a€😀")].map((byte) => decoder.decode(Uint8Array.of(byte), { stream: true }));
console.log(pieces, decoder.decode());
// same as Node
