const weather = await everything.getStructuredContent({ location: "Chicago" });
return weather.data.temperature;
// fails: TypeError
// fails: humidity
