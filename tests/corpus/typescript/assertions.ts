const config = { retries: 3 } as const satisfies { retries: number };
const found = [config].find((c): c is typeof config => c.retries > 0)!;
const first = <T,>(items: T[]) => items[0];
return first([<number>found.retries]);
// expect: 3
