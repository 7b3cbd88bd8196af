const headers = new Headers({ "Content-Type": "text/plain", Accept: " a " });
headers.append("accept", "b");
headers.append("Set-Cookie", "a=1");
headers.append("Set-Cookie", "b=2");
console.log(headers.get("ACCEPT"), headers.get("none"), [...headers], headers.getSetCookie());
try { headers.set("x", "a\r\nb: c"); } catch (e) { console.log(e.name); }
// same as Node
