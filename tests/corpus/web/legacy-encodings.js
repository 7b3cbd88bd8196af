const decode = (label, hex) => new TextDecoder(label).decode(Uint8Array.fromHex(hex));
console.log(decode("shift_jis", "93fa967b8cea"), decode("gbk", "d6d0cec4"), decode("euc-kr", "c7d1b1db"));
console.log(decode("koi8-r", "f0d2c9d7c5d4"), decode("big5", "a4a4a4e5"), decode("iso-8859-2", "a3f364bc"));
const decoder = new TextDecoder("shift_jis");
console.log(decoder.decode(Uint8Array.of(0x93), { stream: true }) + decoder.decode(Uint8Array.of(0xfa)));
console.log(new TextDecoder(" Latin2 ").encoding, new URL("https://BÜCHER.example/").host);
// same as Node
