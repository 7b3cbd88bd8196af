async function main() { await everything.echo({ message: "hi" }); throw new Error("late failure"); }
main();
console.log("started");
// fails: started
// fails: late failure
