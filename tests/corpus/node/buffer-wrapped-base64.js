// GitHub's contents API wraps its base64 at 60 columns.
const content = "IyBUaXRsZQoKU29tZSB0ZXh0IHRoYXQgaXMgbG9uZyBlbm91Z2ggdG8gd3Jh\ncCBhcm91bmQu\n";
console.log(Buffer.from(content, "base64").toString("utf-8"));
console.log(Buffer.from("YQ", "base64").toString(), Buffer.from("-_8", "base64"));
// same as Node
