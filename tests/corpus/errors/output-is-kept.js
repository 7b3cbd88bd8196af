console.log("step 1 done");
throw new Error("step 2 failed");
// fails: step 1 done
// fails: step 2 failed
