for (const locale of ["en-US", "en-GB", "es", "zh-CN"]) {
  for (const type of ["conjunction", "disjunction"]) {
    const list = new Intl.ListFormat(locale, { type });
    console.log([[], ["a"], ["a", "iris"], ["a", "b", "c", "oro"]].map((items) => list.format(items)));
  }
}
// same as Node
