return new Date(0).toLocaleDateString("en-US", { calendar: "hebrew" });
// fails: calendar: hebrew is not available
