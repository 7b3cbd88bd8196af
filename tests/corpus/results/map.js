return new Map([["apples", 3], ["pears", 5]]);
// contains: apples
// contains: 5
// lacks: {}
