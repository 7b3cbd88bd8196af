const env = await everything.getEnv();
return [typeof env, Array.isArray(env)];
// expect: ["object",false]
