return Math.max(...Array.from({ length: 70_000 }, (_, index) => index));
// fails: values.reduce(
// on the native engine: ^69999$|^RangeError: Maximum call stack
