const base = 40;
export default async () => base + 2;
// expect: 42
