await everything.echo({ message: "a" });
const reply = everything.echo({ message: "b" });
return reply.split(" ");
// fails: The call on line 2 gives a promise
