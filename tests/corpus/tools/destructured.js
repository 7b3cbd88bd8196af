const { echo } = everything;
return echo({ message: "alone" });
// expect: Echo: alone
