/** Built into both engines. */
declare class DOMException extends Error {
  constructor(message?: string, name?: string);
}
declare function atob(base64: string): string;
declare function btoa(latin1: string): string;
