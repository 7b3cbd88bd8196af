const node = { name: "root", children: [] };
node.children.push({ name: "leaf", parent: node });
node.self = node;
console.log(node);
const shared = { x: 1 };
console.log([shared, shared]);
// same as Node
