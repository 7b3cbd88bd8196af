await evrything.echo({ message: "x" });
// fails: everything
// rejected before running
