const target = new EventTarget();
const listener = (event) => console.log(event.type, event.detail, event.target === target);
target.addEventListener("tick", listener);
target.addEventListener("tick", listener);
target.addEventListener("tick", () => console.log("once"), { once: true });
target.dispatchEvent(new CustomEvent("tick", { detail: 1 }));
target.removeEventListener("tick", listener);
console.log(target.dispatchEvent(new Event("tick")));
// same as Node
