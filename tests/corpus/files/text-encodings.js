await write("/bom", "\ufeffa");
await write("/utf16be", Buffer.from([0xfe, 0xff, 0, 0xe9, 0xd8, 0x3d, 0xde, 0]));
await write("/latin1", Buffer.from("caf\xe9", "latin1"));
console.log((await read("/bom")).length, await read("/utf16be"), await read("/latin1", "windows-1252"));
console.log(await read("/latin1").catch((error) => error.code), await (await fs.openAsBlob("/utf16be")).size);
// expect: 1 é😀 café
// expect: EILSEQ 8
