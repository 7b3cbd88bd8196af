crypto.randomUUID()
// contains: -4
// differs each run
