// The size and time of default search replies through an MCP client, on the catalogs in ONEMCP_CATALOGS:
// as they are, and repeated under other names up to 5,000 tools.
import {
  countTokens,
  createListingProject,
  loadPublishedCatalogs,
  connectAndWaitForServers,
  readQuerySet,
  repeatCatalogs,
} from "../../tests/e2e/catalog/listings.mjs";
import { getQuantile } from "../measure.mjs";

const ROUNDS = 5;
const published = loadPublishedCatalogs();
if (!published) throw new Error("Set ONEMCP_CATALOGS to a directory of tools/list replies.");

const queries = ["tuning", "held-out"].flatMap(readQuerySet).map(({ query }) => query);
console.log("| tools | median ms | p99 ms | median tokens | most tokens |\n|---:|---:|---:|---:|---:|");
for (const catalogs of [published, repeatCatalogs(published, 5000)]) {
  const toolCount = Object.values(catalogs).flat().length;
  const project = createListingProject(catalogs);
  try {
    const agent = await connectAndWaitForServers(project, catalogs);
    const [times, sizes] = [[], []];
    for (const pattern of queries) sizes.push(countTokens((await agent.call("search", { pattern })).text));
    for (const pattern of Array.from({ length: ROUNDS }, () => queries).flat()) {
      const start = performance.now();
      await agent.call("search", { pattern });
      times.push(performance.now() - start);
    }
    const ms = (share) => getQuantile(times, share).toFixed(2);
    console.log(`| ${toolCount} | ${ms(0.5)} | ${ms(0.99)} | ${getQuantile(sizes, 0.5)} | ${getQuantile(sizes, 1)} |`);
  } finally {
    await project.close();
  }
}
