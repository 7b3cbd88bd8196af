await everything.echo({ message: "hello" })
// expect: Echo: hello
