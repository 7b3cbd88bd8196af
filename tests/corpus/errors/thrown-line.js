const a = 1;

function check(n) {
  if (n > 0) throw new RangeError(`too big: ${n}`);
}
check(a);
// fails: RangeError: too big: 1
// fails: :4:
// fails: :6:
