const url = new URL("https://user:pw@Example.COM:8443/a/../b c/?q=1&q=2#top");
console.log(url.href, url.origin, url.hostname, url.port, url.pathname, url.search, url.hash);
console.log(url);
console.log(JSON.stringify({ url }), `${url}`);
// same as Node
