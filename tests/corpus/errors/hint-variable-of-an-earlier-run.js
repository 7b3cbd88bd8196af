return rows.length;
// fails: variables end with their run
