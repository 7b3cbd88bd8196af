await sleep(10);
// fails: setTimeout(resolve, ms)
