import fs from "fs/promises";
await fs.writeFile("/out/pixel.bin", Buffer.from([0, 255, 128]));
const bytes = await fs.readFile("/out/pixel.bin");
return [Buffer.isBuffer(bytes), bytes.toString("hex")];
// expect: [true,"00ff80"]
