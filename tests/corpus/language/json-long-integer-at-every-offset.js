const failures = [];
for (const digits of ["9007199254740993", "-9007199254740993", "123456789012345678901234567890123"]) {
  for (let length = 0; length < 40; length++) {
    const prefixes = [" ".repeat(length), `"${"7".repeat(length)}",`, "1,".repeat(length), `${"1".repeat(length + 1)},`];
    for (const prefix of prefixes) {
      if (JSON.parse(`[${prefix}${digits}]`).at(-1) !== BigInt(digits)) failures.push(prefix + digits);
    }
    if (JSON.parse(" ".repeat(length) + digits) !== BigInt(digits)) failures.push(length);
  }
}
return failures;
// expect: []
