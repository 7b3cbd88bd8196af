const controller = new AbortController();
setTimeout(() => controller.abort(), 10);
await fetch(`${process.env.SITE}/hang`, { signal: controller.signal }).catch((e) => console.log(e.name));
await fetch(`${process.env.SITE}/hang`, { signal: AbortSignal.timeout(10) }).catch((e) => console.log(e.name));
// same as Node
