// Replays the scripts that a model wrote for 24 jobs, as it wrote them, against six published servers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createJobEnvironment } from "../fixtures/jobs/environment.mjs";
import JOBS from "../fixtures/jobs/scripts.json" with { type: "json" };
import { createProject } from "../harness/relay.mjs";

test("each job gives its expected answer", async (t) => {
  const project = createProject(t);
  const site = await createJobEnvironment(project);
  const agent = await project.connectStdio();
  const expand = (text) => text.replaceAll("<root>", project.root).replaceAll("<site>", site);
  for (const { name, code, expected } of JOBS)
    await t.test(name, async () => assert.equal(await agent.runOrThrow(expand(code.join("\n"))), expand(expected)));
});
