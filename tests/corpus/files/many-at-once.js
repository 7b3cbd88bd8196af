await Promise.all(Array.from({ length: 20 }, (_, i) => write(`/out/${i}.txt`, String(i))));
const texts = await Promise.all((await fs.readdir("/out")).map((name) => read(`/out/${name}`)));
return texts.reduce((sum, text) => sum + Number(text), 0);
// expect: 190
