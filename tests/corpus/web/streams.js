let n = 0;
const numbers = new ReadableStream({ pull: (c) => (n < 3 ? c.enqueue(`line ${n++}\n`) : c.close()) });
const upper = new TransformStream({ transform: (chunk, c) => c.enqueue(chunk.toUpperCase()) });
const [a, b] = numbers.pipeThrough(upper).pipeThrough(new TextEncoderStream()).tee();
console.log(await new Response(a).text());
for await (const text of b.pipeThrough(new TextDecoderStream())) console.log(text.trim());
const broken = new ReadableStream({ pull() { throw new Error("no data"); } });
await broken.getReader().read().catch((e) => console.log(e.message));
// same as Node
