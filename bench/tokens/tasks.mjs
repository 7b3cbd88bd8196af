// Each task is played twice. Through 1mcp the model runs the `searches`, then `peek` to see the data's format, then
// `work`. Directly, it makes the calls of `work` itself and does the rest in its head, for free and without a mistake.
import { customers, files, leads, logs, orders, staff, tickets } from "./data.mjs";

function totals(rows, key, amount = () => 1) {
  const sum = (group) => group.reduce((total, row) => total + amount(row), 0);
  return Object.fromEntries(Object.entries(Object.groupBy(rows, key)).map(([name, group]) => [name, sum(group)]));
}

const revenue = (rows) =>
  totals(
    rows.filter((row) => row.status === "paid"),
    (row) => row.region,
    (row) => row.amount,
  );
const isEnterprise = (ticket) => customers.find((customer) => customer.id === ticket.customer).plan === "enterprise";

export const tasks = [
  {
    name: "Size of one file",
    kind: "lookup",
    prompt: "How large is orders.csv?",
    searches: ["file size"],
    async work({ filesystem }) {
      const info = await filesystem.getFileInfo({ path: "orders.csv" });
      return info.content.split("\n")[0];
    },
    answer: `size: ${files["orders.csv"].length}`,
  },
  {
    name: "One person in the graph",
    kind: "lookup",
    prompt: "What do we know about Employee 42?",
    searches: ["open entity by name"],
    async work({ memory }) {
      const { entities } = await memory.openNodes({ names: ["Employee 42"] });
      return entities[0].observations;
    },
    answer: staff[42].observations,
  },
  {
    name: "Revenue by region, 50 orders",
    kind: "small data",
    prompt: "Total the paid orders in today.csv by region.",
    searches: ["read text file"],
    async peek({ filesystem }) {
      return filesystem.readTextFile({ path: "today.csv", head: 3 });
    },
    async work({ filesystem }) {
      const { content } = await filesystem.readTextFile({ path: "today.csv" });
      const sums = {};
      for (const line of content.split("\n").slice(1)) {
        const [, , , region, status, amount] = line.split(",");
        if (status === "paid") sums[region] = (sums[region] ?? 0) + Number(amount);
      }
      return sums;
    },
    answer: revenue(orders.slice(0, 50)),
  },
  {
    name: "Revenue by region, 2,000 orders, saved",
    kind: "data",
    prompt: "Total the paid orders in orders.csv by region, and save that as revenue.json.",
    searches: ["read and write file"],
    async peek({ filesystem }) {
      return filesystem.readTextFile({ path: "orders.csv", head: 3 });
    },
    async work({ filesystem }) {
      const { content } = await filesystem.readTextFile({ path: "orders.csv" });
      const sums = {};
      for (const line of content.split("\n").slice(1)) {
        const [, , , region, status, amount] = line.split(",");
        if (status === "paid") sums[region] = (sums[region] ?? 0) + Number(amount);
      }
      await filesystem.writeFile({ path: "revenue.json", content: JSON.stringify(sums) });
      return sums;
    },
    answer: revenue(orders),
  },
  {
    name: "Errors by service, 14 logs of 150 lines",
    kind: "data",
    prompt: "Count the errors of each service in the logs directory.",
    searches: ["list directory", "read text file"],
    async peek({ filesystem }) {
      const { content } = await filesystem.listDirectory({ path: "logs" });
      const first = content.match(/\S+\.log/)[0];
      return [content.slice(0, 60), await filesystem.readTextFile({ path: `logs/${first}`, head: 2 })];
    },
    async work({ filesystem }) {
      const listed = await filesystem.listDirectory({ path: "logs" });
      const errors = {};
      for (const name of listed.content.match(/\S+\.log/g)) {
        const { content } = await filesystem.readTextFile({ path: `logs/${name}` });
        for (const [, service] of content.matchAll(/ ERROR (\w+)/g)) errors[service] = (errors[service] ?? 0) + 1;
      }
      return errors;
    },
    answer: totals(
      logs.flat().filter((line) => line.level === "ERROR"),
      (line) => line.service,
    ),
  },
  {
    name: "Join 1,000 tickets to 300 customers, saved",
    kind: "data",
    prompt:
      "Save the open urgent tickets of enterprise customers (tickets.json, customers.json) as urgent.md. How many are there?",
    searches: ["read and write file"],
    async peek({ filesystem }) {
      const first = async (path) => JSON.parse((await filesystem.readTextFile({ path })).content)[0];
      return [await first("tickets.json"), await first("customers.json")];
    },
    async work({ filesystem }) {
      const load = async (path) => JSON.parse((await filesystem.readTextFile({ path })).content);
      const byId = new Map((await load("customers.json")).map((c) => [c.id, c]));
      const lines = (await load("tickets.json"))
        .filter((t) => t.state === "open" && t.priority === "urgent" && byId.get(t.customer).plan === "enterprise")
        .map((t) => `- #${t.id} ${byId.get(t.customer).name}: ${t.subject}`);
      await filesystem.writeFile({ path: "urgent.md", content: lines.join("\n") });
      return lines.length;
    },
    answer: tickets.filter((ticket) => ticket.state === "open" && ticket.priority === "urgent" && isEnterprise(ticket))
      .length,
  },
  {
    name: "Copy 500 leads from a file to the graph",
    kind: "data",
    prompt: "Add everyone in leads.csv to the knowledge graph.",
    searches: ["read text file", "create entities"],
    async peek({ filesystem }) {
      return filesystem.readTextFile({ path: "leads.csv", head: 3 });
    },
    async work({ filesystem, memory }) {
      const { content } = await filesystem.readTextFile({ path: "leads.csv" });
      const entities = content
        .split("\n")
        .slice(1)
        .map((line) => {
          const [name, email, region, source] = line.split(",");
          return { name, entityType: "lead", observations: [email, `Region: ${region}`, `Source: ${source}`] };
        });
      return (await memory.createEntities({ entities })).entities.length;
    },
    answer: leads.length,
  },
  {
    name: "Team sizes from a graph of 800 people, saved",
    kind: "data",
    prompt: "Count the members of each team in the knowledge graph, and save that as teams.json.",
    searches: ["read graph", "write file"],
    async peek({ memory }) {
      const { relations } = await memory.readGraph();
      return relations.slice(0, 2);
    },
    async work({ filesystem, memory }) {
      const sizes = {};
      for (const { to, relationType } of (await memory.readGraph()).relations) {
        if (relationType === "member_of") sizes[to] = (sizes[to] ?? 0) + 1;
      }
      await filesystem.writeFile({ path: "teams.json", content: JSON.stringify(sizes) });
      return sizes;
    },
    answer: totals(staff, (person) => person.team),
  },
];
