await fs.mkdir("/work/empty");
await fs.write("/work/a.txt", "héllo");
await fs.rename("/work/a.txt", "/work/b.txt");
const { size, type } = await fs.stat("/work/b.txt");
const names = await fs.readdir("/work");
await fs.remove("/work", { recursive: true });
return [names, size, type, await fs.exists("/work")];
// expect: [["b.txt","empty"],6,"file",false]
