const res = await fetch(`${process.env.SITE}/missing`);
return await res.json();
// fails: SyntaxError
// fails: <h1>Not found</h1>
