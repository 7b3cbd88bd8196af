const totals = [1, 2, 3];
totals.reduce((a, b) => a + b, 0);
// expect: 6
