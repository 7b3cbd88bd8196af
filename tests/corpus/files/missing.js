try { await read("/nope.txt"); } catch (e) { return [e.code, e.message.includes("/nope.txt")]; }
// expect: ["ENOENT",true]
