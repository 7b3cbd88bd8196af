const replies = await Promise.all(Array.from({ length: 40 }, (_, i) => everything.echo({ message: `${i}` })));
return replies.every((reply, i) => reply === `Echo: ${i}`);
// expect: true
