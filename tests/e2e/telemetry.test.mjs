// Logs, metrics and traces.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { createProject, servers, waitUntil } from "../harness/relay.mjs";

const config = { mcps: [servers.probe], policy: { tools: { deny: ["probe.exit"] } } };
const SCRIPT =
  'await probe.echo({ word: "private" }); await probe.fail().catch(() => {}); await probe.exit().catch(() => {}); (await probe.state()).meta';

async function startCollector(t) {
  const received = [];
  const server = createServer(async (request, response) => {
    received.push({ url: request.url, headers: request.headers, body: await buffer(request) });
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { received, url: `http://127.0.0.1:${server.address().port}` };
}

test("a collector gets a run's spans, nested under the client's, and upstreams get the trace context", async (t) => {
  const { received, url } = await startCollector(t);
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: url,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_BSP_SCHEDULE_DELAY: "50",
    OTEL_EXPORTER_OTLP_HEADERS: "x-key=k",
  };
  const { client } = await (await createProject(t, config).serveSingleRelay({ env })).connectAgent();
  const [trace, parent] = ["ab".repeat(16), "cd".repeat(8)];
  const { content } = await client.callTool({
    name: "run_js",
    arguments: { code: SCRIPT },
    _meta: { traceparent: `00-${trace}-${parent}-01` },
  });
  const getSpans = () =>
    received
      .flatMap(({ body }) => JSON.parse(body).resourceSpans)
      .flatMap((r) => r.scopeSpans)
      .flatMap((s) => s.spans);
  const spans = await waitUntil(() => getSpans().length === 5 && getSpans());
  const findSpans = (name) => spans.filter((span) => span.name === name);
  const [[request], [run], calls] = ["tools/call", "run", "call"].map(findSpans);
  assert.ok(spans.every((span) => span.traceId === trace));
  assert.deepEqual(
    [request, run, ...calls].map((span) => span.parentSpanId),
    [parent, request.spanId, run.spanId, run.spanId, run.spanId],
  );
  assert.ok(
    calls.every(
      (call) =>
        BigInt(call.startTimeUnixNano) >= BigInt(run.startTimeUnixNano) &&
        BigInt(call.endTimeUnixNano) <= BigInt(run.endTimeUnixNano),
    ),
  );
  assert.deepEqual(
    calls.map((call) => call.status.code),
    [0, 2, 0],
  );
  assert.equal(JSON.parse(content[0].text).traceparent, `00-${trace}-${calls[2].spanId}-01`);
  assert.deepEqual([received[0].url, received[0].headers["x-key"]], ["/v1/traces", "k"]);
  assert.ok(received.every(({ body }) => !body.includes("private")));
});

test("a command sends its spans as protobuf before it exits, and none when told not to", async (t) => {
  const { received, url } = await startCollector(t);
  const project = createProject(t, config, { env: { OTEL_EXPORTER_OTLP_ENDPOINT: url } });
  const quiet = await project.runCli(["run", "-e", SCRIPT], { env: { OTEL_SDK_DISABLED: "true" } });
  assert.deepEqual([quiet.code, quiet.stdout.includes("traceparent"), received], [0, false, []]);
  await project.runCli(["run", "-e", SCRIPT]);
  assert.equal(received[0].headers["content-type"], "application/x-protobuf");
  assert.ok(received[0].body.includes("probe.echo"));
});

test("promtool accepts /metrics, and the audit log has each decision but no argument", async (t) => {
  const relay = await createProject(t, config).serveSingleRelay({ args: ["--log-format", "json"] });
  await (await relay.connectAgent()).runOrThrow(SCRIPT);
  const metrics = await (await relay.fetch("/metrics")).text();
  execFileSync("promtool", ["check", "metrics"], { input: metrics });
  assert.match(metrics, /^onemcp_runs_total{runtime="backend",exit_code="0"} 1$/m);
  assert.match(metrics, /^onemcp_calls_total{server="probe",outcome="error"} 1$/m);
  await relay.stop();
  const audit = relay.child.err
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .filter((line) => line.target === "audit");
  assert.deepEqual(
    audit.map(({ call, decision, span }) => `${call} ${decision} ${span.session}`),
    [
      "probe.echo allowed default",
      "probe.fail allowed default",
      "probe.exit denied default",
      "probe.state allowed default",
    ],
  );
  assert.doesNotMatch(relay.child.err, /private/);
});
