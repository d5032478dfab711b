// Messages that come later, wait aside, expire, or come twice.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import {
  assertNothingComes,
  bodiesOf,
  connect,
  deadLetters,
  fromNow,
  HOUR_MS,
  manualReceiver,
  peekAll,
  peekDeadLetters,
  receive,
  receiveOne,
  recorder,
  sequenceNumbersOf,
  startCluster,
  take,
  takeDeadLetters,
  testWithQueue,
  waitUntil,
  withBodies,
} from "./support.js";

const cluster = await startCluster();
after(() => cluster.stop());

const each = (name, settings, body) => testWithQueue(cluster, name, settings, body);
const statesOf = (messages) => messages.map((message) => [message.body, message.state]);
const sleepPast = (time) => sleep(Math.max(0, time - Date.now()) + 300);
const DAY_MS = 24 * HOUR_MS;

function scheduling() {
  each("a message joins the tail when due, under a new number", {}, async ({ sender, receiver }) => {
    await receiver.peekMessages(1); // Connects before the clock starts.
    const due = fromNow(4000);
    const [number] = await sender.scheduleMessages({ body: "later" }, due);
    await sender.sendMessages({ body: "by annotation", scheduledEnqueueTimeUtc: new Date(due.getTime() + 100) });

    const messages = await receive(receiver, 2);
    assert.deepEqual(statesOf(messages), [
      ["later", "active"],
      ["by annotation", "active"],
    ]);
    assert(messages[0].sequenceNumber.greaterThan(number));
    assert(messages[0].enqueuedTimeUtc >= due && Date.now() >= due - 100);
    assert.deepEqual(messages[0].scheduledEnqueueTimeUtc, due);
    await assert.rejects(sender.cancelScheduledMessages(number), { code: "MessageNotFound" });
  });

  each("it can be seen and cancelled, but not received", {}, async ({ queue, client, sender, receiver }) => {
    const numbers = await sender.scheduleMessages(withBodies([0, 1, 2]), fromNow(HOUR_MS));
    await sender.scheduleMessages({ body: "overdue" }, fromNow(-HOUR_MS));
    assert.equal((await receiveOne(receiver)).body, "overdue");
    await assertNothingComes(receiver);
    assert.deepEqual(sequenceNumbersOf(await peekAll(client, queue)), [...numbers.map(Number), 4]);

    await sender.cancelScheduledMessages([numbers[0], numbers[2]]);
    await assert.rejects(sender.cancelScheduledMessages(numbers), { code: "MessageNotFound" });
    assert.deepEqual(statesOf(await peekAll(client, queue)), [
      [1, "scheduled"],
      ["overdue", "active"],
    ]);
    assert.equal((await cluster.counts(queue)).scheduled, 1);
  });

  test("it waits in a topic, not in the subscriptions", async (t) => {
    const topic = await cluster.createTopic();
    await cluster.createSubscription(topic, "s");
    const client = connect(t, cluster);
    const sender = client.createSender(topic);
    const [number] = await sender.scheduleMessages({ body: "cancelled" }, fromNow(HOUR_MS));
    assert.deepEqual(await peekAll(client, [topic, "s"]), []);
    assert.deepEqual(statesOf(await peekAll(client, topic)), [["cancelled", "scheduled"]]);
    await sender.cancelScheduledMessages(number);
    await sender.scheduleMessages({ body: "due" }, fromNow(1000));
    assert.deepEqual(bodiesOf(await take(client, [topic, "s"], 1)), ["due"]);
    assert.equal((await cluster.counts(topic, "topic")).scheduled, 0);
  });
}

function deferral() {
  each("a deferred message comes only by its number, to anyone", {}, async ({ t, queue, sender, receiver }) => {
    await sender.sendMessages(withBodies([0, 1]));
    const messages = await receive(receiver, 2);
    const numbers = messages.map((message) => message.sequenceNumber);
    await assert.rejects(receiver.receiveDeferredMessages(numbers), { code: "MessageNotFound" });
    for (const message of messages) await receiver.deferMessage(message, { step: 1 });
    await assertNothingComes(receiver);

    const client = connect(t, cluster.nodes[2]);
    const other = manualReceiver(client, queue);
    const [fetched] = await other.receiveDeferredMessages(numbers[0]);
    assert.deepEqual([fetched.body, fetched.state, fetched.applicationProperties], [0, "deferred", { step: 1 }]);
    await assert.rejects(receiver.receiveDeferredMessages(numbers[0]), { code: "MessageNotFound" });
    await other.renewMessageLock(fetched);
    await other.completeMessage(fetched);
    const deleting = manualReceiver(client, queue, { receiveMode: "receiveAndDelete" });
    assert.deepEqual(bodiesOf(await deleting.receiveDeferredMessages(numbers[1])), [1]);
    assert.deepEqual(await peekAll(client, queue), []);
  });

  each("a lapsed lock leaves it deferred", { lock_duration: "5s" }, async ({ sender, receiver }) => {
    await sender.sendMessages({ body: 0 });
    const message = await receiveOne(receiver);
    await receiver.deferMessage(message);
    const [fetched] = await receiver.receiveDeferredMessages(message.sequenceNumber);
    await sleepPast(fetched.lockedUntilUtc);
    await assertNothingComes(receiver);
    await assert.rejects(receiver.completeMessage(fetched), { code: "MessageLockLost" });
    const [again] = await receiver.receiveDeferredMessages(message.sequenceNumber);
    assert.equal(again.deliveryCount, 1);
  });

  each("a dead letter can be deferred", {}, async ({ queue, client, sender, receiver }) => {
    await sender.sendMessages({ body: 0 });
    await receiver.deadLetterMessage(await receiveOne(receiver));
    const dead = deadLetters(client, queue);
    const message = await receiveOne(dead);
    await dead.deferMessage(message);
    await dead.completeMessage((await dead.receiveDeferredMessages(message.sequenceNumber))[0]);
    assert.deepEqual(await peekDeadLetters(client, queue), []);
  });
}

function timeToLive() {
  const keeping = { dead_letter_expired: true };

  each("a message expires with no receiver there", {}, async ({ queue, client, sender }) => {
    await sender.sendMessages([{ body: "brief", timeToLive: 1000 }, { body: "lasting" }]);
    await waitUntil("the expiry", async () => (await cluster.counts(queue)).active === 1);
    assert.deepEqual(bodiesOf(await peekAll(client, queue)), ["lasting"]);
    assert.deepEqual(await peekDeadLetters(client, queue), []);
  });

  each("an expired message can be dead-lettered, for good", { ...keeping, time_to_live: "1s" }, async (context) => {
    const { queue, client, sender, receiver } = context;
    await sender.sendMessages([{ body: 0 }, { body: 1, timeToLive: HOUR_MS }]);
    await waitUntil("the expiry", async () => (await peekDeadLetters(client, queue)).length === 2);
    await assertNothingComes(receiver);
    for (const dead of await takeDeadLetters(client, queue, 2)) {
      assert.equal(dead.deadLetterReason, "TTLExpiredException");
      assert.equal(dead.deadLetterErrorDescription, "The message expired and was dead lettered.");
    }
  });

  each("expiry waits for a lock or a deferral to end", keeping, async ({ queue, client, sender, receiver }) => {
    await assertNothingComes(receiver); // Attaches before the clock starts.
    const arriving = receive(receiver, 3);
    await sender.sendMessages(["completed", "abandoned", "deferred"].map((body) => ({ body, timeToLive: 4000 })));
    const [completed, abandoned, deferred] = await arriving;
    await receiver.deferMessage(deferred);
    await sleepPast(deferred.expiresAtUtc);
    assert.deepEqual(await peekDeadLetters(client, queue), []);

    await receiver.completeMessage(completed);
    await receiver.abandonMessage(abandoned);
    await assert.rejects(receiver.receiveDeferredMessages(deferred.sequenceNumber), { code: "MessageNotFound" });
    assert.deepEqual(bodiesOf(await peekDeadLetters(client, queue)), ["abandoned", "deferred"]);
    assert.deepEqual(await peekAll(client, queue), []);
  });

  each("the life of a scheduled message starts when it is due", {}, async ({ sender, receiver }) => {
    const arriving = receiveOne(receiver);
    const due = fromNow(5000);
    await sender.scheduleMessages({ body: 0, timeToLive: 3000 }, due);
    assert((await arriving).expiresAtUtc >= due.getTime() + 3000);
  });

  each("a default may exceed the header's 49 days", { time_to_live: "2400h" }, async ({ sender, receiver }) => {
    // This SDK cuts a message's own time to the largest header, which stands for none.
    await sender.sendMessages([49, 60, undefined].map((days) => ({ body: 0, timeToLive: days && days * DAY_MS })));
    const days = (await receive(receiver, 3)).map((message) => message.timeToLive / DAY_MS);
    assert.deepEqual(days, [49, 100, 100]);
  });

  test("a copy lives for the least of the message's, the topic's and the subscription's time", async (t) => {
    const topic = await cluster.createTopic({ time_to_live: "3h" });
    await cluster.createSubscription(topic, "short", { time_to_live: "2h" });
    await cluster.createSubscription(topic, "long", { time_to_live: "4h" });
    await cluster.createSubscription(topic, "brief", { time_to_live: "1s", ...keeping });
    const client = connect(t, cluster);
    await client.createSender(topic).sendMessages([{ body: 0, timeToLive: HOUR_MS }, { body: 1 }]);

    assert.deepEqual(bodiesOf(await takeDeadLetters(client, [topic, "brief"], 2)), [0, 1]);
    const hours = async (name) => (await take(client, [topic, name], 2)).map((copy) => copy.timeToLive / HOUR_MS);
    assert.deepEqual(await hours("short"), [1, 2]);
    assert.deepEqual(await hours("long"), [1, 3]);
  });
}

function duplicates() {
  const detecting = { duplicate_detection: true };
  const withId = (messageId, body) => ({ messageId, body });

  each("a repeat is acknowledged and dropped, even once the first is gone", detecting, async (context) => {
    const { queue, client, sender } = context;
    await sender.sendMessages([withId("a", 0), withId("a", "repeat"), withId("A", 1)]);
    assert.deepEqual(bodiesOf(await take(client, queue, 2)), [0, 1]);
    await sender.sendMessages([withId("a", "repeat"), withId("b", 2), { body: 3 }, { body: 4 }]);
    const left = await peekAll(client, queue);
    assert.deepEqual(bodiesOf(left), [2, 3, 4]);
    assert.deepEqual(sequenceNumbersOf(left), [3, 4, 5]);
  });

  each("a scheduled repeat is answered with the survivor's number", detecting, async ({ queue, client, sender }) => {
    const first = await sender.scheduleMessages(withId("a", 0), fromNow(HOUR_MS));
    const again = await sender.scheduleMessages([withId("b", 1), withId("a", "repeat")], fromNow(HOUR_MS));
    assert.deepEqual(again[1], first[0]);
    await sender.sendMessages(withId("b", "repeat"));
    await sender.cancelScheduledMessages(again[1]);
    assert.deepEqual(statesOf(await peekAll(client, queue)), [[1, "scheduled"]]);
  });

  each("a scheduled message is no repeat of itself when due", detecting, async ({ sender, receiver }) => {
    await sender.scheduleMessages(withId("a", 0), fromNow(1000));
    assert.equal((await receiveOne(receiver)).body, 0);
  });

  each("an id is forgotten after the window", { ...detecting, duplicate_window: "20s" }, async (context) => {
    const { sender, receiver } = context;
    await sender.sendMessages(withId("a", "first"));
    const { enqueuedTimeUtc } = await receiveOne(receiver);
    await sleep(5000);
    await sender.sendMessages(withId("a", "repeat, which does not extend the window"));
    await sleepPast(enqueuedTimeUtc.getTime() + 20_000);
    await sender.sendMessages(withId("a", "new"));
    assert.equal((await receiveOne(receiver)).body, "new");
  });

  test("a topic drops a repeat before it is copied", async (t) => {
    const topic = await cluster.createTopic(detecting);
    await cluster.createSubscription(topic, "s");
    const client = connect(t, cluster);
    await client.createSender(topic).sendMessages([withId("a", 0), withId("a", "repeat"), withId("b", 1)]);
    assert.deepEqual(bodiesOf(await peekAll(client, [topic, "s"])), [0, 1]);
  });
}

function renewal() {
  each("a processor outlasts its lock by renewing it", { lock_duration: "15s" }, async ({ queue, client, sender }) => {
    await sender.sendMessages({ body: 0 });
    const handlers = recorder((message) => sleepPast(message.lockedUntilUtc));
    client.createReceiver(queue).subscribe(handlers, { maxConcurrentCalls: 2 });
    await handlers.reach(1);
    await waitUntil("the completion", async () => (await peekAll(client, queue)).length === 0);
    await handlers.reach(1);
    assert.equal(handlers.messages.length, 1);
  });
}

describe("time", { concurrency: true }, () => {
  describe("duplicate detection", { concurrency: true }, duplicates);
  describe("automatic renewal", renewal);
  describe("scheduling", { concurrency: true }, scheduling);
  describe("deferral", { concurrency: true }, deferral);
  describe("time to live", { concurrency: true }, timeToLive);
});
