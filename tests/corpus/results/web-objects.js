return { headers: new Headers({ accept: "text/csv" }), query: new URLSearchParams("page=17") };
// contains: text/csv
// contains: 17
