const reply = { items: [] };
console.log("got it");
const { total } = reply.meta;
// fails: TypeError
// fails: :3:
