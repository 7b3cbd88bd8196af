enum Level { Low, High = 5 }
const enum Mode { Dry = "dry" }
return [Level.High, Level[0], Mode.Dry];
// expect: [5,"Low","dry"]
