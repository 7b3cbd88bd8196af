const base = "not a url";
new URL(base);
// fails: Invalid URL
// fails: :2:
// lacks: platform
