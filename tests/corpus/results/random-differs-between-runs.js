Math.random()
// contains: 0.
// differs each run
