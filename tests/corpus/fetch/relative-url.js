await fetch("/api/users");
// fails: must be absolute
