/** The binary in this platform's package, or `undefined` if that is not installed. */
exports.findBinary = function () {
  const { platform, arch } = process;
  try {
    return require.resolve(`@onemcp/${platform}-${arch}/bin/1mcp${platform === "win32" ? ".exe" : ""}`);
  } catch {
    return undefined;
  }
};
