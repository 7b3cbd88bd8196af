async function* pages() {
  try {
    for (let page = 1; ; page++) yield await Promise.resolve([page * 2 - 1, page * 2]);
  } finally {
    console.log("closed");
  }
}
for await (const items of pages()) {
  console.log(items);
  if (items[1] >= 4) break;
}
console.log(await Array.fromAsync([Promise.resolve(1), 2]));
// same as Node
