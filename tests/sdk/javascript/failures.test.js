// This SDK waits for the answer to a settlement, so these tests know which completions were confirmed.
import assert from "node:assert/strict";
import { describe, test } from "node:test";

import {
  assertCounts,
  bodiesOf,
  connect,
  manualReceiver,
  numbered,
  receive,
  receiveOne,
  startCluster,
  waitUntil,
  withBodies,
} from "./support.js";

/** A test with a cluster to break, and a queue on it. */
function testAlone(name, settings, body) {
  test(name, async (t) => {
    const cluster = await startCluster(...settings);
    try {
      const queue = await cluster.createQueue({ lock_duration: "5m" });
      await body({ t, cluster, queue, leader: await cluster.leader(queue), follower: await cluster.follower(queue) });
    } finally {
      t.after(() => cluster.stop()); // registered last, so that the clients close first
    }
  });
}

/** Sends 0, 1, 2... and completes what comes, until `stop` or the first error. */
function startTraffic(client, queue) {
  const traffic = { sent: [], received: [], completed: [], errors: [] };
  const sender = client.createSender(queue);
  const receiver = manualReceiver(client, queue);
  let stopping = false;

  async function send() {
    while (!stopping && traffic.sent.length < 1_000_000) {
      const bodies = numbered(5, traffic.sent.length);
      await sender.sendMessages(withBodies(bodies));
      traffic.sent.push(...bodies);
    }
  }
  const sending = send().catch((error) => traffic.errors.push(error));

  receiver.subscribe(
    {
      async processMessage(message) {
        traffic.received.push(message);
        await receiver.completeMessage(message);
        traffic.completed.push(message.body);
      },
      processError: async ({ error }) => void traffic.errors.push(error),
    },
    { maxConcurrentCalls: 50, autoCompleteMessages: false },
  );

  const reach = (count) =>
    waitUntil(`${count} completions`, () => {
      assert.deepEqual(traffic.errors, []);
      return traffic.completed.length >= count;
    });

  return Object.assign(traffic, {
    advance: () => reach(traffic.sent.length + 200),
    async finish() {
      stopping = true;
      await sending;
      await reach(traffic.sent.length);
    },
  });
}

describe("failures", { concurrency: 2 }, () => {
  for (const [fault, recovery] of [
    ["kill", "restart"],
    ["pause", "resume"],
  ]) {
    testAlone(`a client of another node does not notice a ${fault} of the leader`, [], async (context) => {
      const { t, cluster, queue, leader, follower } = context;
      const traffic = startTraffic(connect(t, follower), queue);
      await traffic.advance();
      await leader[fault]();
      await traffic.advance();
      await leader[recovery]();
      await traffic.advance();
      await traffic.finish();

      assert.deepEqual(bodiesOf(traffic.received), traffic.sent);
      assert(traffic.received.every((message) => message.deliveryCount === 0));
      await assertCounts(cluster, queue, { active: 0 });
    });
  }

  testAlone("a client whose own node died reconnects and settles what it holds", [], async ({ t, cluster, queue }) => {
    // The SDK waits out its time-out for a settlement that it wrote to a dead connection, and only then retries.
    const client = connect(t, cluster, { maxRetries: 20, retryDelayInMs: 200, timeoutInMs: 5000 });
    const receiver = manualReceiver(client, queue);
    await client.createSender(queue).sendMessages(withBodies(numbered(4)));
    const held = await receive(receiver, 4);

    // The cluster's port does not tell which node it leads to, so each is killed in turn.
    for (const node of cluster.nodes) {
      await node.kill();
      await receiver.completeMessage(held.pop());
      await cluster.restartKilled();
    }
    await receiver.abandonMessage(held.pop());
    const again = await receiveOne(receiver);
    assert.deepEqual([again.body, again.deliveryCount], [0, 1]);
    await assertCounts(cluster, queue, { active: 1 });
  });

  testAlone("a subscription resumes by itself when its own node dies", [], async ({ t, cluster, queue }) => {
    const client = connect(t, cluster, { maxRetries: 20, retryDelayInMs: 200 });
    const seen = [];
    client.createReceiver(queue).subscribe({
      processMessage: async (message) => void seen.push(message.body),
      processError: async () => {},
    });

    for (const node of [...cluster.nodes, undefined]) {
      const body = seen.length;
      await connect(t, cluster.nodes[0]).createSender(queue).sendMessages({ body });
      await waitUntil("its completion", async () => seen.includes(body) && (await cluster.counts(queue)).active === 0);
      await node?.kill();
      await cluster.restartKilled();
    }
    assert.deepEqual(seen, numbered(4));
  });

  testAlone("killing every node loses no send and brings back no completion", [], async (context) => {
    const { t, cluster, queue, follower } = context;
    const client = connect(t, follower);
    const sender = client.createSender(queue);
    const receiver = manualReceiver(client, queue);
    await sender.sendMessages(withBodies(numbered(100)));
    const held = await receive(receiver, 51);
    await Promise.all([
      ...held.slice(0, 50).map((message) => receiver.completeMessage(message)),
      sender.sendMessages(withBodies(numbered(100, 100))),
    ]);
    await cluster.killAll();
    await cluster.restartKilled();

    const next = manualReceiver(connect(t, follower), queue);
    await assertCounts(cluster, queue, { active: 150 });
    assert.deepEqual(bodiesOf(await receive(next, 149)), numbered(149, 51));
    await next.completeMessage(held[50]);
    await assertCounts(cluster, queue, { active: 149 });
  });

  testAlone("without a majority requests end in an error that is retried", ["request_timeout=4s"], async (context) => {
    const { t, cluster, queue, leader } = context;
    const client = connect(t, leader);
    const sender = client.createSender(queue);
    const receiver = manualReceiver(client, queue);
    await sender.sendMessages({ body: "held" });
    const held = await receiveOne(receiver);
    for (const node of cluster.nodes) if (node !== leader) await node.kill();

    const retried = { code: "ServiceTimeout", retryable: true };
    await Promise.all([
      assert.rejects(sender.sendMessages({ body: "unknown" }), retried),
      assert.rejects(receiver.completeMessage(held), retried),
    ]);

    await cluster.restartKilled();
    await sender.sendMessages({ body: "after" });
    const bodies = bodiesOf(await receiver.peekMessages(10)).join();
    assert.match(bodies, /^(held,)?(unknown,)?after$/);
  });
});
