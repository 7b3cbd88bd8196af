await fetch(`${process.env.SITE}/echo`);
// input: {"policy": {"network": {"deniedDomains": ["*"]}}}
// fails: deniedDomains
