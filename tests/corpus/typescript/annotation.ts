const x: number = 1; x + 1
// expect: 2
