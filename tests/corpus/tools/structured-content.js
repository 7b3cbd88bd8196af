const weather = await everything.getStructuredContent({ location: "New York" });
return Object.keys(weather).sort();
// expect: ["conditions","humidity","temperature"]
