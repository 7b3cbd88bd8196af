const bytes = new TextEncoder().encode("héllo 😀 \ud800");
console.log(bytes.length, new TextDecoder().decode(bytes), new TextDecoder().decode(bytes.buffer.slice(0, 2)));
console.log(new TextDecoder().decode(Uint8Array.of(0xef, 0xbb, 0xbf, 65)), new TextDecoder("utf-16le").decode(Uint8Array.of(104, 0, 105, 0)));
console.log(new TextDecoder("latin1").decode(Uint8Array.of(0xe9)), new TextEncoder().encodeInto("aé😀", new Uint8Array(5)));
try { new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.of(0xff)); } catch (e) { console.log(e.name); }
// same as Node
