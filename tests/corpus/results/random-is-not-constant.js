const draws = Array.from({ length: 50 }, Math.random);
return [new Set(draws).size, draws.every((n) => n >= 0 && n < 1)];
// expect: [50,true]
