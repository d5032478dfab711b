import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import {
  bodiesOf,
  connect,
  fromNow,
  manualReceiver,
  numbered,
  peekAll,
  peekDeadLetters,
  receive,
  receiveOne,
  startCluster,
  take,
  takeDeadLetters,
  testWithQueue,
  waitUntil,
  withBodies,
} from "./support.js";

const cluster = await startCluster();
after(() => cluster.stop());

/** A test with a queue `source` that forwards to a queue `target`, which has the settings. */
function testForwarding(name, settings, body) {
  test(name, async (t) => {
    const target = await cluster.createQueue(settings);
    const source = await cluster.createQueue({ forward_to: target });
    const client = connect(t, cluster);
    await body({ source, target, client, sender: client.createSender(source) });
  });
}

const reasonsOf = (messages) => messages.map((message) => [message.body, message.deadLetterReason]);
const untilEmpty = (name, kind) =>
  waitUntil(`${name} to be empty`, async () => (await cluster.counts(name, kind)).size_bytes === 0);

describe("forwarding messages", { concurrency: 4 }, () => {
  testForwarding("they move whole, once and in order", {}, async ({ source, target, client, sender }) => {
    await client.createSender(target).sendMessages({ body: "direct" });
    const first = { body: "first", messageId: "m", subject: "s", applicationProperties: { n: 1 } };
    await sender.sendMessages([first, ...withBodies(numbered(700))]);

    const [, moved, ...rest] = await take(client, target, 702);
    for (const field of Object.keys(first)) assert.deepEqual(moved[field], first[field]);
    assert.deepEqual([moved.sequenceNumber.toNumber(), moved.enqueuedSequenceNumber], [2, 1]);
    assert.deepEqual(bodiesOf(rest), numbered(700));
    await untilEmpty(source);
    assert.deepEqual(await peekAll(client, target), []);
    await assert.rejects(manualReceiver(client, source).receiveMessages(1), /auto-forwarding enabled/);
  });

  testForwarding("a scheduled one moves when due", {}, async ({ target, client, sender }) => {
    const due = fromNow(1500);
    await sender.scheduleMessages({ body: 0 }, due);
    assert((await take(client, target, 1))[0].enqueuedTimeUtc >= due);
  });

  testForwarding("the target drops duplicates", { duplicate_detection: true }, async ({ target, client, sender }) => {
    await sender.sendMessages(["a", "a", "b"].map((messageId, body) => ({ messageId, body })));
    assert.deepEqual(bodiesOf(await take(client, target, 2)), [0, 2]);
  });

  testWithQueue(cluster, "turning it on moves the backlog, and off stops it", {}, async (context) => {
    const { queue, client, sender, receiver } = context;
    const target = await cluster.createQueue();
    await sender.sendMessages({ body: "backlog" });
    await cluster.update("queue", queue, { forward_to: target });
    assert.deepEqual(bodiesOf(await take(client, target, 1)), ["backlog"]);
    await cluster.update("queue", queue, { forward_to: "" });
    await sender.sendMessages({ body: "stays" });
    assert.equal((await receiveOne(receiver)).body, "stays");
  });

  test("a chain of topics keeps the work of its rules, which later rules see", async (t) => {
    const [first, second, queue] = [
      await cluster.createTopic(),
      await cluster.createTopic(),
      await cluster.createQueue(),
    ];
    const client = connect(t, cluster);
    for (const [topic, forward_to, filter, action] of [
      [first, second, "n > 0", "SET n = n * 10; SET sys.Label = 'seen'"],
      [second, queue, "n > 10 AND sys.Label = 'seen'", "SET n = n + 1"],
    ]) {
      await cluster.createSubscription(topic, "s", { forward_to });
      const rules = client.createRuleManager(topic, "s");
      await rules.deleteRule("$Default");
      await rules.createRule("r", { sqlExpression: filter }, { sqlExpression: action });
    }
    await client.createSender(first).sendMessages(numbered(3).map((n) => ({ body: n, applicationProperties: { n } })));
    const [message] = await take(client, queue, 1);
    assert.deepEqual([message.body, message.subject, message.applicationProperties.n], [2, "seen", 21]);
    await untilEmpty(first, "topic");
    await untilEmpty(second, "topic");
  });

  test("four hops are allowed, and a fifth is not", async (t) => {
    const chain = [await cluster.createQueue()];
    while (chain.length < 6) chain.unshift(await cluster.createQueue({ forward_to: chain[0] }));
    const client = connect(t, cluster);
    await client.createSender(chain[0]).sendMessages({ body: "five" });
    await client.createSender(chain[1]).sendMessages({ body: "four" });
    assert.deepEqual(reasonsOf(await takeDeadLetters(client, chain[4], 1)), [["five", "MaxTransferHopCountExceeded"]]);
    assert.deepEqual(bodiesOf(await take(client, chain[5], 1)), ["four"]);
  });

  testForwarding("a cycle ends in a dead-letter queue", {}, async ({ source, target, client, sender }) => {
    await cluster.update("queue", target, { forward_to: source, forward_dead_letters_to: source });
    await cluster.update("queue", source, { forward_dead_letters_to: target });
    await sender.sendMessages({ body: 0 });
    assert.deepEqual(reasonsOf(await takeDeadLetters(client, source, 1)), [[0, "MaxTransferHopCountExceeded"]]);
    for (const queue of [source, target]) await untilEmpty(queue);
  });

  test("a cycle that doubles at each hop ends too", async (t) => {
    const topic = await cluster.createTopic();
    const queue = await cluster.createQueue({ forward_to: topic });
    for (const name of ["a", "b"]) await cluster.createSubscription(topic, name, { forward_to: queue });
    const client = connect(t, cluster);
    await client.createSender(topic).sendMessages({ body: 0 });
    for (const name of ["a", "b"]) await takeDeadLetters(client, [topic, name], 4);
    await untilEmpty(topic, "topic");
    await untilEmpty(queue);
  });
});

describe("a target that refuses", { concurrency: 4 }, () => {
  testForwarding("because it is disabled", { status: "send-disabled" }, async ({ source, target, client, sender }) => {
    await sender.sendMessages({ body: "refused" });
    await waitUntil("the refusal", async () => (await peekDeadLetters(client, source)).length > 0);
    await cluster.update("queue", target, { status: "active" });
    await sender.sendMessages({ body: "taken" });
    assert.deepEqual(bodiesOf(await take(client, target, 1)), ["taken"]);
    assert.deepEqual(reasonsOf(await peekDeadLetters(client, source)), [["refused", "MessagingEntityDisabled"]]);
  });

  testForwarding("because it is deleted", {}, async ({ source, target, client, sender }) => {
    await cluster.cli("queue", "delete", target, "--yes");
    await sender.sendMessages({ body: "refused" });
    assert.deepEqual(reasonsOf(await takeDeadLetters(client, source, 1)), [["refused", "MessagingEntityNotFound"]]);
    await cluster.createQueue({ name: target });
    await sender.sendMessages({ body: "taken" });
    assert.deepEqual(bodiesOf(await take(client, target, 1)), ["taken"]);
  });

  testForwarding("because it is full", { max_size_mb: 1 }, async ({ source, target, client, sender }) => {
    for (const subject of ["fits", "refused"]) await sender.sendMessages({ subject, body: Buffer.alloc(600_000) });
    await sender.sendMessages({ subject: "small", body: 0 });
    const [dead] = await takeDeadLetters(client, source, 1);
    assert.deepEqual([dead.subject, dead.deadLetterReason], ["refused", "MaxEntitySizeExceeded"]);
    assert.deepEqual(
      (await take(client, target, 2)).map((message) => message.subject),
      ["fits", "small"],
    );
  });

  testForwarding("because the message is too large", { max_message_size_kb: 1 }, async ({ source, client, sender }) => {
    await sender.sendMessages({ body: Buffer.alloc(2000) });
    assert.equal((await takeDeadLetters(client, source, 1))[0].deadLetterReason, "MessageSizeExceeded");
  });

  testForwarding("because it needs a session", { requires_session: true }, async (context) => {
    const { source, target, client, sender } = context;
    await sender.sendMessages({ body: "without" });
    await sender.sendMessages({ body: "with", sessionId: "a" });
    assert.deepEqual(reasonsOf(await takeDeadLetters(client, source, 1)), [["without", "Session id is null."]]);
    assert.deepEqual(bodiesOf(await receive(await client.acceptNextSession(target), 1)), ["with"]);
  });
});

describe("forwarding dead letters", { concurrency: 4 }, () => {
  test("they arrive with their reason and their source", async (t) => {
    const target = await cluster.createQueue();
    const topic = await cluster.createTopic();
    await cluster.createSubscription(topic, "s", { forward_dead_letters_to: target, max_delivery_count: 1 });
    const client = connect(t, cluster);
    await client.createSender(topic).sendMessages(withBodies([0, 1]));
    const receiver = manualReceiver(client, [topic, "s"]);
    const [rejected, abandoned] = await receive(receiver, 2);
    await receiver.deadLetterMessage(rejected, { deadLetterReason: "why", deadLetterErrorDescription: "how" });
    await receiver.abandonMessage(abandoned);

    const moved = await take(client, target, 2);
    assert.deepEqual(reasonsOf(moved), [
      [0, "why"],
      [1, "MaxDeliveryCountExceeded"],
    ]);
    for (const message of moved) {
      assert.deepEqual([message.deadLetterSource, message.deliveryCount], [`${topic}/Subscriptions/s`, 0]);
    }
    await untilEmpty(topic, "topic");
  });

  test("one that outlived its queue's default lives on in the target", async (t) => {
    const target = await cluster.createQueue({ time_to_live: "1h" });
    const source = await cluster.createQueue({
      forward_dead_letters_to: target,
      dead_letter_expired: true,
      time_to_live: "1s",
    });
    const client = connect(t, cluster);
    await client.createSender(source).sendMessages({ body: 0 });
    const [moved] = await take(client, target, 1);
    assert.deepEqual(
      [moved.deadLetterReason, moved.deadLetterSource, moved.timeToLive],
      ["TTLExpiredException", source, 3_600_000],
    );
  });

  testWithQueue(
    cluster,
    "those that died earlier follow once there is a target",
    { dead_letter_expired: true },
    async (context) => {
      const { queue, client, sender } = context;
      const die = async (bodies) => {
        await sender.sendMessages(bodies.map((body) => ({ body, timeToLive: 1 })));
        await waitUntil("the dead letters", async () => (await cluster.counts(queue)).dead_lettered > bodies.at(-1));
      };
      await die(numbered(1999));
      const refusing = await cluster.createQueue({ status: "disabled" });
      await cluster.update("queue", queue, { forward_dead_letters_to: refusing });
      await die([1999]);

      // Their own time to live goes with them, and starts again.
      const target = await cluster.createQueue({ dead_letter_expired: true });
      await cluster.update("queue", queue, { forward_dead_letters_to: target });
      await untilEmpty(queue);
      await waitUntil("the expiry", async () => (await cluster.counts(target)).dead_lettered === 2000);
      assert.deepEqual(bodiesOf(await peekDeadLetters(client, target)), numbered(2000));
    },
  );

  test("one that is refused stays, with the reason for which it died", async (t) => {
    const target = await cluster.createQueue({ status: "disabled" });
    const source = await cluster.createQueue({ forward_dead_letters_to: target, dead_letter_expired: true });
    const client = connect(t, cluster);
    await client.createSender(source).sendMessages({ body: 0, timeToLive: 1 });
    assert.deepEqual(reasonsOf(await takeDeadLetters(client, source, 1)), [[0, "TTLExpiredException"]]);
  });
});
