const followed = await fetch(`${process.env.SITE}/moved`);
console.log(followed.redirected, new URL(followed.url).pathname, (await followed.json()).search);
const manual = await fetch(`${process.env.SITE}/moved`, { redirect: "manual" });
console.log(manual.status, manual.headers.get("location"));
// same as Node
