// The workloads that every candidate runs. `js` and `python` are function bodies, in which `up` is the upstream.
// `python` is for FastMCP. The floor runs `js` in the client's own process.

/** This many rows are 5 MB of JSON. */
export const ROWS = 26_400;

export const generateRows = (count) =>
  Array.from({ length: count }, (_, id) => ({
    id,
    title: `Order ${id} for customer ${(id * 7919) % 10007}`,
    state: id % 4 ? "closed" : "open",
    amount: ((id * 7919) % 100000) / 100,
    labels: ["retail", `region-${id % 12}`],
    owner: { login: `user${id % 977}`, active: id % 3 > 0 },
    created: `2024-0${1 + (id % 9)}-1${id % 10}T08:30:00Z`,
  }));

export const emptyScript = { js: "return 1", python: "result = 1", expected: 1 };

export const sequentialCalls = (count) => ({
  js: `let sum = 0; for (let i = 0; i < ${count}; i++) sum = (await up.add({ a: sum, b: i })).sum; return sum`,
  python: `import json\nresult = 0\nfor i in range(${count}):\n    result = json.loads(await call_tool("add", {"a": result, "b": i}))["sum"]`,
  expected: (count * (count - 1)) / 2,
});

export const parallelCalls = (count) => ({
  js: `const all = await Promise.all(Array.from({ length: ${count} }, (_, a) => up.add({ a, b: 1 }))); return all.at(-1).sum`,
  expected: count,
});

const open = `filter((row) => row.state === "open").length`;

export const largeResult = (count) => ({
  js: `const rows = await up.rows({ count: ${count} }); return rows.${open}`,
  python: `import json\nrows = json.loads(await call_tool("rows", {"count": ${count}}))\nresult = len([row for row in rows if row["state"] == "open"])`,
  expected: count / 4,
});

/** For 1mcp, which otherwise parses a result for the script. */
export const largeRawResult = (count) => ({
  js: `const reply = await up.rows.raw({ count: ${count} }); return JSON.parse(reply.content[0].text).${open}`,
  expected: count / 4,
});

export const parallelWaits = {
  js: "const all = await Promise.all(Array.from({ length: 10 }, () => up.wait({ ms: 100 }))); return all.reduce((sum, { ms }) => sum + ms, 0)",
  python: `import asyncio, json\nreplies = await asyncio.gather(*[call_tool("wait", {"ms": 100}) for _ in range(10)])\nresult = sum([json.loads(reply)["ms"] for reply in replies])`,
  expected: 1000,
};

export const callWorkloads = {
  empty: emptyScript,
  "100 calls": sequentialCalls(100),
  "5 MB": largeResult(ROWS),
  "5 MB, script parses": largeRawResult(ROWS),
  "10 × 100 ms": parallelWaits,
};

const random = "let seed = 1; const next = () => (seed = (seed * 48271) % 2147483647);";
const bodies = {
  sort: `${random} const all = Array.from({ length: 100000 }, next); all.sort((a, b) => a - b); return all[50000]`,
  group: `${random} const groups = {};
    for (let i = 0; i < 100000; i++) (groups["k" + (next() % 1000)] ??= []).push({ id: i, amount: next() % 100 });
    return Math.max(...Object.values(groups).map((group) => group.reduce((sum, row) => sum + row.amount, 0)))`,
  regex: `${random} const log = Array.from({ length: 20000 }, (_, i) => "GET /item/" + next() + " status=" + (i % 7 ? 200 : 503) + " by u" + i + "@example.com").join("\\n");
    let failed = 0; for (const [, status] of log.matchAll(/status=(\\d+)/g)) failed += status === "503";
    return failed + log.replace(/\\w+@\\w+\\.com/g, "x").length`,
  strings: `${random} let csv = ""; for (let i = 0; i < 50000; i++) csv += i + ", name " + next().toString(36) + " ," + (i % 10) + "\\n";
    return csv.split("\\n").map((line) => line.split(",").map((field) => field.trim().toUpperCase()).join("|")).filter((line) => line.includes("A1")).length`,
};

/** Jobs that an app would offload. Each takes a plain Web Worker some hundreds of milliseconds. */
export const offloadBodies = {
  text: `${random} const counts = new Map();
    for (let round = 0; round < 10; round++)
      for (const word of Array.from({ length: 100000 }, () => (next() % 20000).toString(36)).join(" ").toUpperCase().split(/\\s+/))
        counts.set(word, (counts.get(word) ?? 0) + 1);
    return counts.size`,
  numeric: `let inside = 0;
    for (let x = -2; x < 1; x += 0.003) for (let y = -1; y < 1; y += 0.003) {
      let a = 0, b = 0, step = 0;
      for (; step < 200 && a * a + b * b < 4; step++) { const real = a * a - b * b + x; b = 2 * a * b + y; a = real }
      inside += step === 200;
    }
    return inside`,
  "typed arrays": `const size = 400, left = Float64Array.from({ length: size * size }, (_, i) => i % 7), product = new Float64Array(size * size);
    for (let i = 0; i < size; i++) for (let k = 0; k < size; k++) for (let j = 0; j < size; j++) product[i * size + j] += left[i * size + k] * left[k * size + j];
    return product[1234]`,
  "JSON and dates": `${random} const rows = Array.from({ length: 100000 }, (_, id) => ({ id, at: new Date(next() * 1000).toISOString() }));
    return JSON.parse(JSON.stringify(rows)).filter(({ at }) => new Date(at).getUTCDay() === 0).length`,
  SheetJS: `const book = XLSX.utils.book_new();
    XLSX.utils.book_append_sheet(book, XLSX.utils.json_to_sheet(Array.from({ length: 10000 }, (_, id) => ({ id, name: "row " + id, amount: id / 4 }))));
    const parsed = XLSX.read(XLSX.write(book, { type: "array", bookType: "xlsx" }));
    return XLSX.utils.sheet_to_json(parsed.Sheets.Sheet1).length`,
};

/** Node computes the expected results. */
export const getComputeWorkloads = () =>
  Object.fromEntries(Object.entries(bodies).map(([name, js]) => [name, { js, expected: new Function(js)() }]));
