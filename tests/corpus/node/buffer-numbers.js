const header = Buffer.alloc(24);
header.writeUInt32BE(1920, 0);
header.writeInt16LE(-2, 4);
header.writeDoubleBE(Math.PI, 8);
header.writeBigUInt64LE(2n ** 60n, 16);
console.log(header, header.readUInt32BE(0), header.readInt16LE(4), header.readUInt8(3), header.readDoubleBE(8), header.readBigUInt64LE(16));
for (const bad of [() => header.readUInt32BE(22), () => header.writeUInt8(256)]) {
  try { bad(); } catch (e) { console.log(e.code); }
}
// same as Node
