// What a warm import adds to a run. The packages come from the npm registry that `.npmrc` names.
import { measureRuns, printTable } from "../measure.mjs";
import { withProject } from "../setup.mjs";

const scripts = {
  nothing: "return 2",
  lodash: `import _ from "lodash"; return _.chunk([1, 2, 3], 2).length`,
  zod: `import { z } from "zod"; return z.object({ n: z.number() }).parse({ n: 2 }).n`,
};

export default () =>
  withProject({ npm: { dependencies: { lodash: "4.17.21", zod: "4.6.7" } } }, async (project) => {
    const [agent, measured] = [await project.connectStdio(), []];
    for (const [name, body] of Object.entries(scripts)) {
      await agent.runOrThrow(body);
      measured.push([name, await measureRuns(agent, body, 2)]);
    }
    const rows = measured.map(([name, time]) => [name, time, time.median - measured[0][1].median]);
    printTable(["a warm run that imports", "ms: median (p99)", "ms more"], rows);
  });
