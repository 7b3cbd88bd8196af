console.log("working");
return { done: true };
// expect: working
// expect: {"done":true}
