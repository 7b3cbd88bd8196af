class HttpError extends Error {
  constructor(status) { super(`HTTP ${status}`); this.name = "HttpError"; this.status = status; }
}
try { throw new HttpError(429); } catch (e) {
  console.log(e instanceof HttpError, String(e), e.stack.split("\n")[0].endsWith("HTTP 429"), JSON.stringify(e));
} finally { console.log("finally"); }
// same as Node
