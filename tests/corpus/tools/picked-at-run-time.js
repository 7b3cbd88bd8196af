const name = ["ec", "ho"].join("");
return await everything[name]({ message: "dynamic" });
// expect: Echo: dynamic
