import { randomBytes, randomInt, randomUUID } from "crypto";
console.log(randomBytes(16).toString("hex").length, randomUUID().length);
console.log([...new Set(Array.from({ length: 500 }, () => randomInt(1, 4)))].sort());
// same as Node
