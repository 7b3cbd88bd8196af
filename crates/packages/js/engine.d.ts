/** The engine API that a layer calls. */
declare var __onemcp: { define(specifier: string, value: unknown, isEsModule: boolean): void };
