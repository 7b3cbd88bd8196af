namespace Units { export const kb = 1024; }
Units.kb * 2
// expect: 2048
