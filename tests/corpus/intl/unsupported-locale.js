return (1234.5).toLocaleString("ar-EG");
// fails: RangeError
// fails: ar-EG
// fails: en-US
