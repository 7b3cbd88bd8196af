const input = { a: 2, b: 3 };
const sums = [await everything.getSum(input), await everything["get-sum"](input), await tools["everything"]["get-sum"](input)];
return [new Set(sums).size, sums[0]];
// expect: [1,"The sum of 2 and 3 is 5."]
