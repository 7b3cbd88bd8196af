const blob = new Blob(["a,b\n", Uint8Array.of(49), new Blob([",é"])], { type: "Text/CSV" });
console.log(blob, await blob.text(), await blob.slice(-2).text(), (await blob.arrayBuffer()).byteLength);
const file = new File([blob], "data.csv", { lastModified: 5 });
console.log(file.name, file.size, file.lastModified, file instanceof Blob, Object.prototype.toString.call(file));
// same as Node
