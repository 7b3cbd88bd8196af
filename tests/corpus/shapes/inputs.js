return [args, process.argv.slice(2), process.env.MODE, process.env.HOME, stdin, process.cwd()];
// input: {"args": ["a"], "env": {"MODE": "dry"}, "stdin": "piped", "cwd": "/work"}
// expect: [["a"],["a"],"dry",null,"piped","/work"]
