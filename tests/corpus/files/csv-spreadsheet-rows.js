async function readRows(text, options) {
  await write("/a.csv", text);
  return Array.fromAsync(fs.csv("/a.csv", options)).then(
    (rows) => rows.length,
    (error) => error.message.replace(/.*at (row \d+): it looks like (.*), not data.*/, "$1: $2"),
  );
}
console.log(await readRows("item,mass\n,kg\na,1\nb,2"));
console.log(await readRows("item,mass\na,1\nb,2\nTotal,3\n"));
console.log(await readRows("item,note,mass\na,x,1\nSubtotal,,1\nb,y,2"));
console.log(await readRows("item,mass\na,1\nb,2\nTotal,3\n", { strict: false }));
console.log(await readRows("company,mass\na,N/A\nTotal,5\nb,2"));
console.log(await readRows("Report\nitem,mass\na,1", { skipRows: 1 }));
// expect: row 2: units or a second header
// expect: row 4: a total
// expect: row 3: a total
// expect: 3
// expect: 3
// expect: 1
