setTimeout(() => { throw new Error("from the timer"); }, 1);
// fails: from the timer
