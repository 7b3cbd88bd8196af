export default async function () { return 1 }
// expect: 1
