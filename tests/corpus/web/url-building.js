const url = new URL("/v2/search", "https://api.example.com/v1/");
url.searchParams.set("q", "is:open label:\"good first\" é");
url.searchParams.append("page", 2);
console.log(url.toString());
url.search = "?only=this";
url.pathname += "/more";
url.port = "443";
url.hash = "x";
console.log(url.href, [...url.searchParams]);
url.searchParams.delete("only");
console.log(url.href);
// same as Node
