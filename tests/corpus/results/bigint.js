return { big: 2n ** 64n };
// contains: 18446744073709551616
