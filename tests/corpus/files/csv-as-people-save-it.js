const clean = 'id,name\n1,"Müller, ""A"""\n2,"two\nlines"\n';
const files = [
  clean,
  `\ufeff${clean.replace("name\n", "name\r\n")}\r\n,\r\n`,
  'id;name;\n1;"Müller, ""A""";\n2;"two\nlines";',
  'sep=|\nid|name\n1|"Müller, ""A"""\n2|"two\nlines"',
  Buffer.from(`\ufeff${clean.replace(/^(\w+),/gm, "$1\t")}`, "utf16le"),
];
const results = new Set();
for (const file of files) {
  await write("/a.csv", file);
  results.add(JSON.stringify(await Array.fromAsync(fs.csv("/a.csv"))));
}
console.log([...results].join("\n"));
await write("/a.csv", Buffer.from("caf\xe9 \x80,1", "latin1"));
console.log(await Array.fromAsync(fs.csv("/a.csv", { encoding: "windows-1252", header: false })));
console.log(await Array.fromAsync(fs.csv("/a.csv", { encoding: "windows-1252", header: ["__proto__", "n"] })));
// expect: [{"id":"1","name":"Müller, \"A\""},{"id":"2","name":"two\nlines"}]
// expect: [ [ 'café €', '1' ] ]
// expect: [ { ['__proto__']: 'café €', n: '1' } ]
