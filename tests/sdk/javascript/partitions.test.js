import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import {
  assertNothingComes,
  bodiesOf,
  connect,
  fromNow,
  HOUR_MS,
  manualReceiver,
  numbered,
  peekAll,
  receive,
  recorder,
  startCluster,
  take,
  takeDeadLetters,
  testWithQueue,
  waitUntil,
} from "./support.js";

const cluster = await startCluster("handover_delay=500ms");
after(() => cluster.stop());

const each = (name, settings, body) => testWithQueue(cluster, name, { partitions: 4, ...settings }, body);
const partitionOf = (message) => message.sequenceNumber.shiftRightUnsigned(48).toNumber();
const counterOf = (message) => message.sequenceNumber.low;
const partitionsOf = (messages) => new Set(messages.map(partitionOf));
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);
const keyed = (count, field = "partitionKey") => numbered(count).map((body) => ({ body, [field]: `key ${body % 10}` }));

async function sendEach(sender, messages) {
  for (const message of messages) await sender.sendMessages(message);
}

/** The messages of each key lie in one partition, and came in the order in which they were sent. */
function assertGroupedByKey(messages, field) {
  for (const key of new Set(messages.map((message) => message[field]))) {
    const group = messages.filter((message) => message[field] === key);
    assert.equal(partitionsOf(group).size, 1);
    assert.deepEqual(bodiesOf(group), sorted(bodiesOf(group)));
  }
  assert(partitionsOf(messages).size > 1);
}

describe("partitioned entities", { concurrency: 4 }, () => {
  each("keyless sends go round, and a sequence number names its partition", { partitions: 16 }, async (context) => {
    const { queue, client, sender, receiver } = context;
    await sendEach(
      sender,
      numbered(32).map((body) => ({ body })),
    );
    const expected = numbered(32).map((index) => [Math.floor(index / 2), 1 + (index % 2)]);
    const peeked = await peekAll(client, queue);
    assert.deepEqual(
      peeked.map((message) => [partitionOf(message), counterOf(message)]),
      expected,
    );

    const messages = await receive(receiver, 32);
    assert.deepEqual(sorted(bodiesOf(messages)), numbered(32));
    await Promise.all(messages.map((message) => receiver.completeMessage(message)));
    assert.equal((await cluster.counts(queue)).active, 0);
    await waitUntil("every node to lead a partition", async () => {
      const { partitions } = await cluster.cli("queue", "show", queue);
      return new Set(partitions.map((partition) => partition.leader)).size === 3;
    });
  });

  each("a key keeps its messages together and in order", {}, async ({ queue, client, sender }) => {
    await sendEach(sender, keyed(30));
    await sender.sendMessages(keyed(60).slice(30));
    const messages = await take(client, queue, 60);
    assert.deepEqual(sorted(bodiesOf(messages)), numbered(60));
    assertGroupedByKey(messages, "partitionKey");
  });

  each("a send does not overtake an earlier batch that had several keys", {}, async ({ queue, client, sender }) => {
    const messages = keyed(2010);
    await sender.sendMessages(messages.slice(0, 2000));
    await Promise.all(messages.slice(2000).map((message) => sender.sendMessages(message)));
    assertGroupedByKey(await take(client, queue, 2010), "partitionKey");
  });

  each("a session id is a key too, and the same one", {}, async ({ queue, client, sender }) => {
    await sendEach(sender, [...keyed(10, "sessionId"), ...keyed(10)]);
    const messages = await take(client, queue, 20);
    assertGroupedByKey(messages, "body");
  });

  each(
    "with duplicate detection the id is the last key, and a repeat needs the same key",
    { duplicate_detection: true },
    async (context) => {
      const { queue, client, sender } = context;
      await sendEach(sender, keyed(20, "messageId"));
      await sendEach(
        sender,
        ["a", "b", "a"].map((partitionKey, index) => ({ body: 20 + index, messageId: "key 0", partitionKey })),
      );
      assert.deepEqual(sorted(bodiesOf(await peekAll(client, queue))), [...numbered(10), 20, 21]);
    },
  );

  each("a receiver draws from every partition, and locks no more than it asks for", {}, async (context) => {
    const { t, queue, sender, receiver } = context;
    await sendEach(
      sender,
      numbered(40).map((body) => ({ body })),
    );
    const first = [];
    while (first.length < 8) first.push(...(await receive(receiver, 1)));
    assert.equal(partitionsOf(first).size, 4);
    const rest = await take(connect(t, cluster.nodes[1]), queue, 32);
    assert.deepEqual(sorted(bodiesOf([...first, ...rest])), numbered(40));
    assert(rest.every((message) => message.deliveryCount === 0));
    await assertNothingComes(receiver);
  });

  each("a waiting processor is woken by any partition", {}, async ({ queue, client, sender }) => {
    const handlers = recorder();
    client.createReceiver(queue).subscribe(handlers);
    for (const body of numbered(8)) {
      await sender.sendMessages({ body });
      await handlers.reach(body + 1);
    }
    assert.deepEqual(bodiesOf(handlers.messages), numbered(8));
    assert.equal(partitionsOf(handlers.messages).size, 4);
  });

  each("deferral, renewal and dead letters find their partition", {}, async ({ queue, client, sender, receiver }) => {
    await sendEach(sender, keyed(10));
    const messages = await receive(receiver, 10);
    for (const message of messages) await receiver.deferMessage(message);
    const fetched = await receiver.receiveDeferredMessages(messages.map((message) => message.sequenceNumber));
    for (const message of fetched) {
      await receiver.renewMessageLock(message);
      await receiver.deadLetterMessage(message);
    }
    assert.deepEqual(sorted(bodiesOf(await takeDeadLetters(client, queue, 10))), numbered(10));
  });

  each("messages scheduled together under several keys can be cancelled", {}, async ({ queue, client, sender }) => {
    const numbers = await sender.scheduleMessages(keyed(10), fromNow(HOUR_MS));
    await sender.cancelScheduledMessages(numbers.slice(1));
    const left = await peekAll(client, queue);
    assert.deepEqual([bodiesOf(left), left[0].sequenceNumber.toString()], [[0], numbers[0].toString()]);
  });

  each("the next session comes from any partition", { requires_session: true }, async ({ queue, client, sender }) => {
    await sendEach(sender, keyed(20, "sessionId"));
    const named = await client.acceptSession(queue, "key 3");
    await named.setSessionState("state");
    assert.equal(await named.getSessionState(), "state");
    assert.deepEqual(bodiesOf(await named.peekMessages(10)), [3, 13]);

    const receivers = [named, ...(await Promise.all(numbered(9).map(() => client.acceptNextSession(queue))))];
    const messages = (await Promise.all(receivers.map((receiver) => receive(receiver, 2)))).flat();
    assert.deepEqual(sorted(bodiesOf(messages)), numbered(20));
    assertGroupedByKey(messages, "sessionId");
  });

  each("workers that take turns at sessions keep each in order", { requires_session: true }, async (context) => {
    const { t, queue, sender } = context;
    await sender.sendMessages(keyed(200, "sessionId"));
    const completed = [];
    // Each turn completes a quarter of a session, and gives back what else it received.
    let turns = 40;
    const working = cluster.nodes.map(async (node) => {
      const client = connect(t, node);
      while (turns-- > 0) {
        const receiver = await client.acceptNextSession(queue);
        for (let left = 5; left > 0;) {
          for (const message of (await receiver.receiveMessages(8, { maxWaitTimeInMs: 1000 })).slice(0, left)) {
            await receiver.completeMessage(message);
            completed.push(message);
            left--;
          }
        }
        await receiver.close();
      }
    });
    await Promise.all(working);
    assert.deepEqual(sorted(bodiesOf(completed)), numbered(200));
    assert(completed.every((message) => message.deliveryCount === 0));
    assertGroupedByKey(completed, "sessionId");
  });

  test("a topic's rules hold in every partition, and forwarding carries the key", async (t) => {
    const target = await cluster.createQueue({ partitions: 3 });
    const topic = await cluster.createTopic({ partitions: 4 });
    await cluster.createSubscription(topic, "all", { forward_to: target });
    await cluster.createSubscription(topic, "even");
    const client = connect(t, cluster);
    const rules = client.createRuleManager(topic, "even");
    await rules.deleteRule("$Default");
    await rules.createRule("even", { sqlExpression: "n % 2 = 0" });
    const messages = keyed(30).map((message) => ({ ...message, applicationProperties: { n: message.body } }));
    await sendEach(client.createSender(topic), messages);

    const even = numbered(15).map((half) => 2 * half);
    assert.deepEqual(sorted(bodiesOf(await peekAll(client, [topic, "even"]))), even);
    assert.deepEqual(sorted(bodiesOf(await take(client, [topic, "even"], 15))), even);
    assertGroupedByKey(await take(client, target, 30), "partitionKey");
    await waitUntil("an empty topic", async () => (await cluster.counts(topic, "topic")).size_bytes === 0);
    await assertNothingComes(manualReceiver(client, target));
  });
});
