while (true) {}
// input: {"policy": {"limits": {"timeoutMs": 300}}}
// fails: timeoutMs
// exit: 124
