const queue = [1, 2, 3, 4, 5, 6, 7];
const results = [];
let running = 0, most = 0;
await Promise.all(Array.from({ length: 3 }, async () => {
  for (let n; (n = queue.shift()); running--) {
    most = Math.max(most, ++running);
    await new Promise((resolve) => setTimeout(resolve, 1));
    results.push(n * n);
  }
}));
console.log(results.sort((a, b) => a - b), most);
// same as Node
