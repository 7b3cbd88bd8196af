console.log(btoa("user:pass"), atob("dXNlcjpwYXNz"));
const payload = "eyJzdWIiOiIxMjMiLCJhZG1pbiI6dHJ1ZX0";
console.log(JSON.parse(atob(payload)));
try { btoa("€"); } catch (e) { console.log(e.name); }
// same as Node
