try {
  await everything.getResourceReference({ resourceType: "Text", resourceId: -1 });
} catch (e) {
  return [e instanceof ToolError, e.name, e.server, e.tool, Array.isArray(e.content)];
}
// expect: [true,"ToolError","everything","get-resource-reference",true]
