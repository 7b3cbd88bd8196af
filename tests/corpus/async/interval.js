let ticks = 0;
await new Promise((resolve) => {
  const id = setInterval(() => { if (++ticks === 3) { clearInterval(id); resolve(); } }, 1);
});
clearTimeout(setTimeout(() => console.log("never"), 1));
console.log(ticks);
// same as Node
