const weather = await everything.getStructuredContent({ location: "Chicago" });
return JSON.parse(weather);
// fails: already parsed
// contains: everything.getStructuredContent returned: {
// lacks: `await` missing
