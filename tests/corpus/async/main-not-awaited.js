async function main() { console.log(await everything.echo({ message: "hi" })) }
main()
// expect: Echo: hi
