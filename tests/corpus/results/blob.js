return { report: new Blob(["a,b"], { type: "text/csv" }) };
// contains: text/csv
