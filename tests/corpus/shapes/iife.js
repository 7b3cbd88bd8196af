(async () => {
  const n = await Promise.resolve(5);
  return { n };
})();
// expect: {"n":5}
