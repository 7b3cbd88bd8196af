const csv = 'name,team,score\n"Doe, J",red,7\nRoe,blue,9\nPoe,red,4';
const [header, ...rows] = csv.split("\n").map((line) => line.match(/"[^"]*"|[^,]+/g).map((cell) => cell.replace(/^"|"$/g, "")));
const records = rows.map((row) => Object.fromEntries(header.map((name, i) => [name, row[i]])));
for (const [team, members] of Object.entries(Object.groupBy(records, (r) => r.team))) {
  console.log(`${team.padEnd(6)}${(members.reduce((sum, m) => sum + +m.score, 0) / members.length).toFixed(1).padStart(5)}`);
}
// same as Node
