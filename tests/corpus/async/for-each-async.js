[1, 2].forEach(async (n) => { await write(`/out/${n}.txt`, "x"); console.log("wrote", n); });
// expect: wrote 1
// expect: wrote 2
