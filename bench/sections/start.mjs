// Start-up with a warm cache, and memory at rest.
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { readResidentKb, printTable, formatRatio } from "../measure.mjs";
import { connect, runConcurrently, measureStartup, serve, getStdioCommand, withProject } from "../setup.mjs";

const BARE = { command: process.execPath, args: [join(import.meta.dirname, "../bare-server.mjs")] };
const SESSIONS = 2000;

/** All that is resident, and the process's own part of it. */
async function readIdleMb(pid) {
  await sleep(1500);
  return [readResidentKb(pid) / 1024, readResidentKb(pid, "RssAnon") / 1024];
}

async function run(client, code, expected) {
  assert.equal((await client.callTool({ name: "run_js", arguments: { code } })).content[0].text, expected);
}

export default () =>
  withProject({}, async (project) => {
    const relayCommand = getStdioCommand(project);
    const [node, relayed] = [await connect(BARE), await connect(relayCommand)];
    const memory = [
      ["a bare Node server on the official SDK", ...(await readIdleMb(node.transport.pid))],
      ["`1mcp mcp serve`", ...(await readIdleMb(relayed.transport.pid))],
    ];
    for (let n = 0; n < 1000; n++) await run(relayed, `(await up.add({ a: ${n}, b: 1 })).sum`, String(n + 1));
    memory.push(["`1mcp mcp serve`, after 1,000 runs", ...(await readIdleMb(relayed.transport.pid))]);
    await Promise.all([node.close(), relayed.close()]);

    const [bare, listed] = [await measureStartup(BARE), await measureStartup(relayCommand)];
    const ran = await measureStartup(relayCommand, (client) => run(client, "1", "1"));
    printTable(
      ["from start to", "ms: median (p99)", "times as fast"],
      [
        ["`tools/list`, a bare Node server on the official SDK", bare],
        ["`tools/list`, 1mcp", listed, formatRatio(bare.median / listed.median)],
        ["a first script's result, 1mcp", ran],
      ],
    );

    const relay = await serve(project);
    memory.push(["`1mcp serve`", ...(await readIdleMb(relay.child.pid))]);
    printTable(["at rest, without upstreams", "MB resident", "MB private"], memory);

    const useSession = async (index) => {
      const agent = await relay.connectAgent({ session: `idle-${index}` });
      assert.equal(await agent.runOrThrow(`await write("/note.txt", "${index}"); read("/note.txt")`), String(index));
      await agent.client.close();
    };
    await runConcurrently(100, (index) => useSession(SESSIONS + index));
    const [before] = await readIdleMb(relay.child.pid);
    await runConcurrently(SESSIONS, useSession);
    const [after] = await readIdleMb(relay.child.pid);
    printTable(
      ["idle sessions, each with a file and a past run", "KB each"],
      [[SESSIONS, ((after - before) * 1024) / SESSIONS]],
    );
  });
