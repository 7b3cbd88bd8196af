const form = new FormData();
form.append("title", "Report");
form.append("file", new File([Uint8Array.of(0, 255, 13, 10)], "a.bin"));
const back = await (await fetch(`${process.env.SITE}/mirror`, { method: "POST", body: form })).formData();
console.log(back.get("title"), back.get("file").name, await back.get("file").bytes());
// same as Node
