// Output shows as it is printed. Try Cancel.
for (let second = 1; second <= 30; second++) {
  console.log("working", { second });
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
return "done";
