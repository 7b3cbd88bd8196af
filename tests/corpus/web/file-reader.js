const readBlob = (method, blob) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.addEventListener("load", (event) => resolve(event.target.result));
    reader[method](blob);
  });
console.log(await readBlob("readAsText", new Blob([Uint8Array.of(0xff, 0xfe, 0xe9, 0)])));
console.log(await readBlob("readAsDataURL", new Blob(["hi"], { type: "text/plain" })));
console.log((await readBlob("readAsArrayBuffer", new Blob(["abc"]))).byteLength);
// expect: é
// expect: data:text/plain;base64,aGk=
// expect: 3
