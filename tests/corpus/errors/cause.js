try { JSON.parse("{"); } catch (cause) { throw new Error("bad config", { cause }); }
// fails: bad config
// fails: SyntaxError
