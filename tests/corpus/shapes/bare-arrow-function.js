async () => { return 1 }
// expect: 1
