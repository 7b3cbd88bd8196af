const cycle = { name: "loop" };
cycle.self = cycle;
console.log(5n, new Map([["k", "v"]]), new Set([7]), new Error("boom"), cycle);
// expect: 5n Map(1) { 'k' => 'v' } Set(1) { 7 } Error: boom <ref *1> { name: 'loop', self: [Circular *1] }
