return [0, false, null, ""];
// expect: [0,false,null,""]
