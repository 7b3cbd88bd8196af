const form = new FormData();
form.append("tag", "a");
form.append("tag", 2);
form.set("upload", new Blob(["é"], { type: "text/plain" }), "notes.txt");
const parsed = await new Response(form).formData();
console.log(parsed.getAll("tag"), [...parsed.keys()], parsed.get("upload").name, await parsed.get("upload").text());
// same as Node
