interface Weather { temperature: number; conditions: string }
const weather = (await everything.getStructuredContent({ location: "Chicago" })) as Weather;
typeof weather.temperature
// expect: number
