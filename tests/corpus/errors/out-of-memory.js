const kept = [];
while (true) kept.push(new Uint8Array(1 << 20));
// input: {"policy": {"limits": {"memMb": 32}}}
// fails: memMb
// exit: 137
