import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { ServiceBusClient } from "@azure/service-bus";

const SERVER = fileURLToPath(new URL("../python/cluster_server.py", import.meta.url));

// No wait here measures speed. The limit only turns a hang into a failure.
const PATIENCE_MS = 60_000;

/** Three real nodes. The methods are those of ../python/cluster.py, which runs them. */
export async function startCluster(...settings) {
  const server = spawn("python3", [SERVER, ...settings], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(server, "exit");
  const lines = createInterface({ input: server.stdout })[Symbol.asyncIterator]();

  async function read() {
    const { value, done } = await lines.next();
    assert(!done, "the cluster is gone");
    return JSON.parse(value);
  }

  async function call(method, request = {}) {
    server.stdin.write(`${JSON.stringify({ method, ...request })}\n`);
    const { result, error } = await read();
    if (error) throw new Error(error);
    return result;
  }

  const description = await read();
  const nodes = description.nodes.map(({ id, connection_string }) => ({
    id,
    connectionString: connection_string,
    ...Object.fromEntries(["kill", "restart", "pause", "resume"].map((name) => [name, () => call(name, { node: id })])),
  }));
  const node = (id) => nodes.find((each) => each.id === id);

  return {
    connectionString: description.connection_string,
    caFile: description.ca_file,
    nodes,
    cli: (...words) => call("cli", { arguments: words }),
    createQueue: (options = {}) => call("create_queue", { options }),
    counts: (queue) => call("counts", { arguments: [queue] }),
    leader: async (queue) => node(await call("leader", { arguments: [queue] })),
    follower: async (queue) => node(await call("follower", { arguments: [queue] })),
    killAll: () => call("kill_all"),
    restartKilled: () => call("restart_killed"),
    async stop() {
      server.stdin.end();
      assert.deepEqual(await exited, [0, null], "a node crashed, or a sanitizer reported");
    },
  };
}

/** A client of a node or a cluster, closed when the test ends. Retries are off, so that no error hides. */
export function connect(t, { connectionString }, retryOptions = { maxRetries: 0 }) {
  const client = new ServiceBusClient(connectionString, { retryOptions });
  t.after(() => client.close());
  return client;
}

/** Runs `body` on a new queue twice: through the node that leads the queue, and through another. */
export function testThroughEachRole(cluster, name, settings, body) {
  for (const role of ["leader", "follower"]) {
    test(`${name}, through the ${role}`, async (t) => {
      const queue = await cluster.createQueue(settings);
      const client = connect(t, await cluster[role](queue));
      await body({ t, queue, client, sender: client.createSender(queue), receiver: manualReceiver(client, queue) });
    });
  }
}

/** By default the SDK renews locks in the background. */
export function manualReceiver(client, queue, options = {}) {
  return client.createReceiver(queue, { maxAutoLockRenewalDurationInMs: 0, ...options });
}

export const numbered = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);
export const withBodies = (bodies) => bodies.map((body) => ({ body }));
export const bodiesOf = (messages) => messages.map((message) => message.body);

/** Exactly `count` messages: one call may return fewer. */
export async function receive(receiver, count) {
  const messages = [];
  while (messages.length < count) {
    const some = await receiver.receiveMessages(count - messages.length, { maxWaitTimeInMs: PATIENCE_MS });
    assert(some.length > 0, `only ${messages.length} of ${count} messages came`);
    messages.push(...some);
  }
  return messages;
}

export async function receiveOne(receiver) {
  return (await receive(receiver, 1))[0];
}

export async function assertNothingComes(receiver) {
  assert.deepEqual(bodiesOf(await receiver.receiveMessages(1, { maxWaitTimeInMs: 1000 })), []);
}

export async function assertCounts(cluster, queue, { active = 0, deadLettered = 0 }) {
  const counts = await cluster.counts(queue);
  assert.deepEqual({ active: counts.active, deadLettered: counts.dead_lettered }, { active, deadLettered });
}

export async function waitUntil(what, probe) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await probe())) {
    assert(Date.now() < deadline, `waited too long for ${what}`);
    await sleep(20);
  }
}
