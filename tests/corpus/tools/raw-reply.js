const reply = await everything.echo.raw({ message: "x" });
return reply.content;
// expect: [{"type":"text","text":"Echo: x"}]
