const parent = { name: "root" };
parent.child = { name: "leaf", parent };
return parent;
// contains: "leaf"
// contains: Circular
