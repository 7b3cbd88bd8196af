let sum = 0;
for await (const line of fs.lines("/data/rows.jsonl")) sum += JSON.parse(line).n;
return sum;
// files: {"/data/rows.jsonl": "{\"n\":1}\r\n{\"n\":2}\n"}
// expect: 3
