await everything.echo({ message: "a" });
await new Promise((resolve) => setTimeout(resolve, 1));
const rows = null;
return rows.length;
// fails: TypeError
// fails: :4:
