const res = await fetch(new URL("/echo", process.env.SITE), {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ name: "é" }),
});
console.log(await res.json());
// same as Node
