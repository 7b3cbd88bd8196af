// The made-up company that the tasks ask about. The same every time.

let state = 1;
const nextInt = (count) => (state = (state * 48271) % 2147483647) % count;
const pick = (items) => items[nextInt(items.length)];
const generate = (count, create) => Array.from({ length: count }, (_, index) => create(index));
const padTwoDigits = (number) => String(number).padStart(2, "0");

const REGIONS = ["north", "south", "east", "west"];
const SERVICES = ["checkout", "search", "billing", "login", "mailer"];
const TEAMS = ["Payments", "Platform", "Support", "Growth", "Security", "Data"];
const PROBLEMS = ["Cannot sign in", "Invoice is wrong", "Export times out", "Missing email", "Slow dashboard"];

export const orders = generate(2000, (index) => ({
  id: 10_000 + index,
  date: `2026-${padTwoDigits(1 + nextInt(12))}-${padTwoDigits(1 + nextInt(28))}`,
  customer: `C${100 + nextInt(300)}`,
  region: pick(REGIONS),
  status: pick(["paid", "paid", "paid", "refunded"]),
  amount: 5 + nextInt(900),
}));

export const logs = generate(14, (day) =>
  generate(150, (index) => ({
    time: `2026-03-${padTwoDigits(day + 1)}T${padTwoDigits(Math.floor(index / 7))}:${padTwoDigits(nextInt(60))}:${padTwoDigits(nextInt(60))}Z`,
    level: pick(["INFO", "INFO", "INFO", "INFO", "WARN", "ERROR"]),
    service: pick(SERVICES),
    ms: nextInt(2000),
  })),
);

export const customers = generate(300, (index) => ({
  id: `C${100 + index}`,
  name: `Customer ${index}`,
  email: `contact@customer${index}.example`,
  plan: pick(["free", "team", "team", "enterprise"]),
  region: pick(REGIONS),
}));

export const tickets = generate(1000, (index) => ({
  id: index + 1,
  customer: pick(customers).id,
  subject: pick(PROBLEMS),
  priority: pick(["low", "normal", "normal", "urgent"]),
  state: pick(["open", "closed", "closed"]),
}));

export const staff = generate(800, (index) => ({
  name: `Employee ${index}`,
  team: pick(TEAMS),
  observations: [
    `Joined in ${2015 + nextInt(11)}`,
    `Based in the ${pick(REGIONS)} office`,
    `On call for ${pick(SERVICES)}`,
  ],
}));

export const leads = generate(500, (index) => ({
  name: `Lead ${index}`,
  email: `lead${index}@prospect${nextInt(200)}.example`,
  region: pick(REGIONS),
  source: pick(["webinar", "referral", "website"]),
}));

const csv = (rows) => [Object.keys(rows[0]), ...rows.map(Object.values)].join("\n");
const logLine = ({ time, level, service, ms }) => `${time} ${level} ${service} request finished in ${ms} ms`;

/** What the filesystem server serves, by path. */
export const files = {
  "orders.csv": csv(orders),
  "today.csv": csv(orders.slice(0, 50)),
  "leads.csv": csv(leads),
  "customers.json": JSON.stringify(customers),
  "tickets.json": JSON.stringify(tickets),
  ...Object.fromEntries(logs.map((lines, day) => [`logs/${padTwoDigits(day + 1)}.log`, lines.map(logLine).join("\n")])),
};

/** The memory server's file. */
export const graph = [
  ...TEAMS.map((name) => ({ type: "entity", name, entityType: "team", observations: [] })),
  ...staff.map(({ name, observations }) => ({ type: "entity", name, entityType: "person", observations })),
  ...staff.map(({ name, team }) => ({ type: "relation", from: name, to: team, relationType: "member_of" })),
]
  .map((line) => JSON.stringify(line))
  .join("\n");
