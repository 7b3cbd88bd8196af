await new Promise(() => {})
// fails: nothing can settle
