return { when: new Date(0), where: new URL("https://example.com") };
// expect: {"when":"1970-01-01T00:00:00.000Z","where":"https://example.com/"}
