console.log(Array.from({ length: 120 }, (_, i) => i * i));
console.log("the quick brown fox jumps over the lazy dog again and again".split(" "));
console.log([..."abcdefghijklmnopqrstuvwxyz"]);
console.log([1.5, -20, 300, 4000.25, 5, 6, 7]);
console.log(["日本語", "中文", "한국어", "😀", "é", "abc", "de"]);
// same as Node
