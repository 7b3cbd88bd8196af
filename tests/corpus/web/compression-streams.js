const text = "héllo ".repeat(50_000);
for (const format of ["gzip", "deflate", "deflate-raw", "brotli"]) {
  const packed = await new Response(new Blob([text]).stream().pipeThrough(new CompressionStream(format))).blob();
  const unpack = (blob) => new Response(blob.stream().pipeThrough(new DecompressionStream(format))).text();
  const truncated = await unpack(packed.slice(0, -3)).then(
    () => "accepted",
    () => "rejected",
  );
  console.log(format, packed.size < 5000, (await unpack(packed)) === text, truncated);
}
// same as Node
