let pullCount = 0;
const endless = new ReadableStream({ pull: (controller) => controller.enqueue(pullCount++) });
const doubled = endless.pipeThrough(new TransformStream({ transform: (value, output) => output.enqueue(value * 2) }));
await new Promise((resolve) => setTimeout(resolve, 20));
console.log(pullCount < 5);

const abortController = new AbortController();
const seen = [];
const sink = new WritableStream({ write: (value) => void (seen.push(value) === 3 && abortController.abort()) });
console.log(await doubled.pipeTo(sink, { signal: abortController.signal }).catch((error) => error.name));
console.log(seen.slice(0, 3));

const reader = new Blob(["abcdef"]).stream().getReader({ mode: "byob" });
console.log((await reader.read(new Uint8Array(4))).value);
// same as Node
