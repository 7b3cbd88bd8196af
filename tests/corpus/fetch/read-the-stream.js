const reader = (await fetch(`${process.env.SITE}/missing`)).body.getReader();
const decoder = new TextDecoder();
let text = "";
while (true) {
  const { done, value } = await reader.read();
  if (done) break;
  text += decoder.decode(value, { stream: true });
}
console.log(text);
// same as Node
