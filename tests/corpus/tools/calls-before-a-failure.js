await everything.echo({ message: "sent" });
throw new Error("then this");
// fails: then this
// fails: everything.echo
