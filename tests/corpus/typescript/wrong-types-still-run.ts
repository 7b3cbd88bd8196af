const count: number = "three";
try { throw new Error(count); } catch (error: unknown) { return (error as Error).message; }
// expect: three
