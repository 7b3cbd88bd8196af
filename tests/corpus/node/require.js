const path = require("path");
const os = require("node:os");
const { Buffer: Imported } = require("buffer");
return [path.join(os.tmpdir(), "a"), os.EOL, Imported === Buffer];
// expect: ["/tmp/a","\n",true]
