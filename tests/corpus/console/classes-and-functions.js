class Animal { constructor(name) { this.name = name; } }
class Dog extends Animal { #secret = 1; tricks = []; get loud() { return true; } }
console.log(new Dog("Rex"), Dog, Animal, new (class {})());
console.log(function named() {}, () => {}, async function load() {}, Math.max, { method() {} });
console.log(Object.assign(() => {}, { extra: 1 }), Math, JSON);
// same as Node
