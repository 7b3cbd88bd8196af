const blocks = await everything.getTinyImage();
return blocks.filter((block) => block.type === "image").map((block) => Buffer.from(block.data, "base64").toString("latin1", 1, 4));
// expect: ["PNG"]
