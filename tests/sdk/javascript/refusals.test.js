// Entities that are switched off or full.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import {
  bodiesOf,
  connect,
  deadLetters,
  fromNow,
  HOUR_MS,
  manualReceiver,
  peekAll,
  receiveOne,
  startCluster,
  take,
  testWithQueue,
} from "./support.js";

const cluster = await startCluster();
after(() => cluster.stop());

const each = (name, settings, body) => testWithQueue(cluster, name, settings, body);
const DISABLED = { code: "MessagingEntityDisabled" };
const FULL = { code: "QuotaExceeded" };

describe("status", { concurrency: 4 }, () => {
  each("a queue that is disabled for sending can be drained", {}, async ({ queue, sender, receiver }) => {
    await sender.sendMessages({ body: "before" });
    await cluster.update("queue", queue, { status: "send-disabled" });
    await assert.rejects(sender.sendMessages({ body: "refused" }), DISABLED);
    await assert.rejects(sender.scheduleMessages({ body: "refused" }, fromNow(HOUR_MS)), DISABLED);
    assert.equal((await receiveOne(receiver)).body, "before");
    await cluster.update("queue", queue, { status: "active" });
    await sender.sendMessages({ body: "after" });
    assert.equal((await receiveOne(receiver)).body, "after");
  });

  each("one that is disabled for receiving ends its receivers, and collects", {}, async (context) => {
    const { queue, sender, receiver } = context;
    await sender.sendMessages({ body: "held" });
    const held = await receiveOne(receiver);
    const ended = assert.rejects(receiveOne(receiver), DISABLED);
    await cluster.update("queue", queue, { status: "receive-disabled" });
    await ended;
    await sender.sendMessages({ body: "collected" });
    await assert.rejects(receiveOne(receiver), DISABLED);
    await assert.rejects(receiver.peekMessages(1), DISABLED);
    await receiver.completeMessage(held);
    await cluster.update("queue", queue, { status: "active" });
    assert.equal((await receiveOne(receiver)).body, "collected");
  });

  each("a disabled one does neither", { status: "disabled", requires_session: true }, async (context) => {
    const { queue, client, sender } = context;
    await assert.rejects(sender.sendMessages({ body: 0, sessionId: "a" }), DISABLED);
    await assert.rejects(client.acceptNextSession(queue), DISABLED);
  });

  test("a subscription's status and its topic's do not touch each other", async (t) => {
    const topic = await cluster.createTopic();
    const statuses = ["active", "receive-disabled", "disabled"];
    for (const status of statuses) await cluster.createSubscription(topic, status, { status });
    const client = connect(t, cluster);
    const sender = client.createSender(topic);
    await sender.sendMessages({ body: 0 });
    await cluster.update("topic", topic, { status: "disabled" });
    await assert.rejects(sender.sendMessages({ body: 1 }), DISABLED);

    for (const name of statuses.slice(1)) {
      await assert.rejects(receiveOne(manualReceiver(client, [topic, name])), DISABLED);
      await cluster.update("subscription", `${topic}/${name}`, { status: "active" });
    }
    const held = await Promise.all(statuses.map((name) => peekAll(client, [topic, name])));
    assert.deepEqual(held.map(bodiesOf), [[0], [0], []]);
    assert.deepEqual(bodiesOf(await take(client, [topic, "active"], 1)), [0]);
  });
});

describe("size", { concurrency: 4 }, () => {
  const large = { body: Buffer.alloc(600_000) };

  each("a full queue refuses a whole batch, and dead letters fill it too", { max_size_mb: 1 }, async (context) => {
    const { queue, client, sender, receiver } = context;
    await sender.sendMessages(large);
    await assert.rejects(sender.sendMessages([{ body: "small" }, large]), FULL);
    await assert.rejects(sender.scheduleMessages(large, fromNow(HOUR_MS)), FULL);
    await receiver.deadLetterMessage(await receiveOne(receiver));
    await assert.rejects(sender.sendMessages(large), FULL);
    assert.deepEqual(await peekAll(client, queue), []);

    const dead = deadLetters(client, queue);
    await dead.completeMessage(await receiveOne(dead));
    await sender.sendMessages(large);
    await cluster.update("queue", queue, { max_size_mb: 2 });
    await sender.sendMessages(large);
  });

  test("a topic is full until its slowest subscription has caught up", async (t) => {
    const topic = await cluster.createTopic({ max_size_mb: 1 });
    for (const name of ["quick", "slow"]) await cluster.createSubscription(topic, name);
    const client = connect(t, cluster);
    const sender = client.createSender(topic);
    await sender.sendMessages(large);
    for (const name of ["quick", "slow"]) {
      await assert.rejects(sender.sendMessages(large), FULL);
      const receiver = manualReceiver(client, [topic, name]);
      await receiver.completeMessage(await receiveOne(receiver));
    }
    await sender.sendMessages(large);
  });
});
