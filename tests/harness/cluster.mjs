// Real NATS servers, replicas of the relay, and nginx with the documented config, all on loopback.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { ROOT, Relay, waitUntil } from "./relay.mjs";

async function findFreePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

function startProcess(project, command, args) {
  const child = spawn(command, args, {
    stdio: ["ignore", "ignore", "pipe"],
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
  });
  const exited = once(child, "close");
  child.log = "";
  child.stderr.setEncoding("utf8").on("data", (text) => (child.log += text));
  child.stop = (signal = "SIGKILL") => (child.kill(signal), exited);
  project.defer(() => child.stop(command === "nginx" ? "SIGTERM" : "SIGKILL"));
  return child;
}

/** Creates a certificate for 127.0.0.1, its key, and the authority that signed it. */
export function createCertificate(project) {
  const [ca, caKey, cert, key] = ["ca.pem", "ca.key", "relay.pem", "relay.key"].map((name) => join(project.root, name));
  const request = (...args) =>
    execFileSync(
      "openssl",
      ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", ...args],
      { stdio: "pipe" },
    );
  request("-subj", "/CN=test authority", "-out", ca, "-keyout", caKey);
  request(
    "-subj",
    "/CN=relay",
    "-CA",
    ca,
    "-CAkey",
    caKey,
    "-addext",
    "subjectAltName=IP:127.0.0.1",
    "-addext",
    "basicConstraints=CA:FALSE",
    "-out",
    cert,
    "-keyout",
    key,
  );
  return { ca, cert, key };
}

/** Starts NATS with JetStream. Each node has `stop(signal)` and `start()`. `extra` and `jetstream` extend its config. */
export async function startNats(project, { size = 1, extra = "", jetstream = "" } = {}) {
  const ports = await findFreePorts(size * 3);
  const routes = ports.slice(size, size * 2).map((port) => `"nats://127.0.0.1:${port}"`);
  const nodes = ports.slice(0, size).map((port, index) => {
    const cluster =
      size > 1 ? `cluster { name: test, listen: "127.0.0.1:${ports[size + index]}", routes: [${routes}] }` : "";
    const store = join(project.root, `nats-${port}`);
    const config = project.write(
      `${store}.conf`,
      `server_name: n${index}\nlisten: "127.0.0.1:${port}"\nhttp: "127.0.0.1:${ports[size * 2 + index]}"\njetstream { store_dir: "${store}"\n${jetstream} }\n${cluster}\n${extra}`,
    );
    return {
      url: `nats://127.0.0.1:${port}`,
      store,
      streams: `http://127.0.0.1:${ports[size * 2 + index]}/jsz?streams=true`,
      async start() {
        this.child = startProcess(project, "nats-server", ["-c", config]);
        await waitUntil(() => this.child.log.includes("Server is ready"), "NATS to start");
      },
      stop(signal) {
        return this.child.stop(signal);
      },
    };
  });
  await Promise.all(nodes.map((node) => node.start()));
  if (size > 1)
    await waitUntil(() => nodes.some((node) => node.child.log.includes("metadata leader")), "NATS to elect a leader");
  return { nodes, url: nodes.map((node) => node.url).join(",") };
}

/** Three replicas behind a round-robin proxy, with the interface of a `Relay`. */
export class Cluster extends Relay {
  static async start(project, { args = [], env, port, natsSize = 1 } = {}) {
    project.nats ??= await startNats(project, { size: natsSize });
    const startReplica = (replicaPort = 0) =>
      project.serveSingleRelay({ args: ["--cluster", project.nats.url, ...args], env, port: replicaPort });
    const replicas = await Promise.all([0, 0, 0].map(startReplica));
    const [plain, secure] = await findFreePorts(2);
    const tls = createCertificate(project);
    const site = readFileSync(join(ROOT, "deploy/nginx.conf"), "utf8")
      .replace(/10\.0\.0\.(\d):7888/g, (_, number) => `127.0.0.1:${replicas[number - 1].port}`)
      .replace("listen 443", `listen 127.0.0.1:${port || plain}; listen 127.0.0.1:${secure}`)
      .replaceAll("/etc/ssl", project.root);
    const directories = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
      .map((kind) => `${kind}_temp_path ${project.root}/${kind};`)
      .join(" ");
    const config = `daemon off; pid ${project.root}/nginx.pid; events { worker_connections 4096; }\nhttp { access_log off; ${directories}\n${site} }`;
    // Started by root, nginx's workers are another user.
    chmodSync(project.root, 0o711);
    const proxy = startProcess(project, "nginx", [
      "-e",
      "stderr",
      "-c",
      project.write(join(project.root, "nginx.conf"), config),
    ]);
    const url = `http://127.0.0.1:${port || plain}`;
    await waitUntil(
      () =>
        fetch(`${url}/readyz`).then(
          (response) => response.ok,
          () => false,
        ),
      "the proxy",
    );
    return Object.assign(new Cluster(project, replicas[0].child, url), {
      replicas,
      proxy,
      startReplica,
      tls,
      secureUrl: `https://127.0.0.1:${secure}`,
    });
  }

  get link() {
    return super.link.replace(this.replicas[0].url, this.url);
  }

  /** Stops the replica at `index` with `signal`, and starts another in its place. */
  async replace(index, signal = "SIGKILL") {
    await this.replicas[index].stop(signal);
    this.replicas[index] = await this.startReplica(this.replicas[index].port);
  }

  async stop(signal) {
    const codes = await Promise.all(this.replicas.map((replica) => replica.stop(signal)));
    await this.proxy.stop("SIGTERM");
    return Math.max(...codes);
  }
}
