let seed = 7;
const pick = (count) => (seed = (seed * 48271) % 2147483647) % count;
const pieces = ["é", '"', ",", "\r\n", "😀", "x".repeat(2000)];
const createField = () => Array.from({ length: 1 + pick(4) }, () => pieces[pick(pieces.length)]).join("");
const rows = Array.from({ length: 1500 }, (_, index) => [String(index), createField(), createField()]);
await write("/a.csv", rows.map((row) => row.map((field) => `"${field.replaceAll('"', '""')}"`).join(",")).join("\r\n"));
const parsed = await Array.fromAsync(fs.csv("/a.csv", { header: false }));
return [(await fs.stat("/a.csv")).size > 2 << 20, JSON.stringify(parsed) === JSON.stringify(rows)];
// expect: [true,true]
