throw { status: 404, reason: "gone" };
// fails: 404
// fails: gone
