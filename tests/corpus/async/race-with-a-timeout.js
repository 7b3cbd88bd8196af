const timeout = new Promise((_, reject) => setTimeout(() => reject(new Error("timed out")), 600_000));
return await Promise.race([everything.echo({ message: "first" }), timeout]);
// expect: Echo: first
