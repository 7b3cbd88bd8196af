abstract class Shape { abstract area(): number }
class Box extends Shape implements Iterable<number> {
  constructor(private readonly w: number, public h = 2) { super(); }
  override area(): number { return this.w * this.h; }
  *[Symbol.iterator]() { yield this.area(); }
}
[...new Box(3)]
// expect: [6]
