const files = ["a,b\n1,2\n3,4,5\n", 'a,b\n1,2\n3,"4\n5,6\n', "a,a\n1,2\n", "Sales\na;b\n1;2\n", Buffer.from([97, 10, 233])];
for (const file of files) {
  await write("/a.csv", file);
  await Array.fromAsync(fs.csv("/a.csv")).then(console.log, (error) => console.log(error.message));
}
// contains: at row 3: it has 3 fields, and the header (a, b) has 2
// contains: at row 2: the next row has a quote that is never closed
// contains: the header has "a" twice
// contains: it has 2 fields, and the header (Sales) has 1
// contains: is not utf-8 text. Pass its `encoding`
