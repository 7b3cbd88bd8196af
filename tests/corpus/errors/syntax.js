const a = 1;
const b = (a + ;
return b;
// fails: SyntaxError
// fails: 2:16
// fails: const b = (a + ;
// rejected before running
