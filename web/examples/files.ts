// Files last from run to run, whichever host runs the script.
// Run this in the tab, then on the backend.
await write("/out/visits.log", `${new Date().toISOString()}\n`, { mode: "append" });

const visits = (await read("/out/visits.log")).trim().split("\n");
return `This has run ${visits.length} time(s), first at ${visits[0]}.`;
