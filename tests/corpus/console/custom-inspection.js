class Money {
  constructor(cents) { this.cents = cents; }
  [Symbol.for("nodejs.util.inspect.custom")]() { return `$${this.cents / 100}`; }
}
console.log({ price: new Money(1250) });
// same as Node
