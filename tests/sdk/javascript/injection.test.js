// `raftbus fault` on entities. This SDK waits for the answer to a settlement, so it shows what each fault does.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import {
  assertCounts,
  bodiesOf,
  connect,
  fromNow,
  HOUR_MS,
  MANUAL,
  manualReceiver,
  peekAll,
  receive,
  receiveOne,
  recorder,
  startCluster,
  testWithQueue,
  waitUntil,
  withBodies,
} from "./support.js";

const cluster = await startCluster();
after(() => cluster.stop());

const inject = (...words) => cluster.cli("fault", ...words);
const listed = async ({ id }) => (await inject("list")).faults.find((fault) => fault.id === id);
// What was written to a connection that is then cut fails only when its time is up.
const IMPATIENT = { maxRetries: 0, timeoutInMs: 5000 };

describe("injected faults", { concurrency: 4 }, () => {
  testWithQueue(cluster, "busy counts across nodes, and nothing happens", {}, async ({ t, queue, client }) => {
    const fault = await inject("busy", queue, "--count", "3");
    const senders = cluster.nodes.map((node) => connect(t, node).createSender(queue));
    for (const sender of senders) await assert.rejects(sender.sendMessages({ body: "no" }), { code: "ServiceBusy" });
    for (const sender of senders) await sender.sendMessages({ body: "yes" });
    assert.deepEqual(bodiesOf(await peekAll(client, queue)), ["yes", "yes", "yes"]);
    assert.deepEqual(await listed(fault), { ...fault, active: false, hits: 3 });
  });

  testWithQueue(cluster, "busy strikes each kind of operation", {}, async ({ queue, client, sender, receiver }) => {
    await sender.sendMessages({ body: "held" });
    const message = await receiveOne(receiver);
    const fault = await inject("busy", queue);
    for (const operation of [
      () => sender.scheduleMessages({ body: "later" }, fromNow(HOUR_MS)),
      () => receiver.peekMessages(1),
      () => receiver.renewMessageLock(message),
      () => receiver.completeMessage(message),
    ]) {
      await assert.rejects(operation, { code: "ServiceBusy" });
    }
    // An open link is detached as forced, whatever the cause, or the Go SDK would not attach again.
    await assert.rejects(receiveOne(manualReceiver(client, queue)), { message: /busy, by injected fault/ });
    await inject("clear", fault.id);
    assert.deepEqual(bodiesOf(await peekAll(client, queue)), ["held"]);
  });

  testWithQueue(cluster, "a delay holds back the reply, but not the commit", {}, async ({ queue, sender }) => {
    await inject("delay", queue, "--by", "1h", "--count", "1");
    const abort = new AbortController();
    const sending = sender.sendMessages({ body: "slow" }, { abortSignal: abort.signal });
    await waitUntil("the commit", async () => (await cluster.counts(queue)).active === 1);
    abort.abort();
    await assert.rejects(sending, { name: "AbortError" });
  });

  testWithQueue(cluster, "delayed answers arrive whole", {}, async ({ queue, sender, receiver }) => {
    const fault = await inject("delay", queue, "--by", "50ms");
    const numbers = await sender.scheduleMessages({ body: "later" }, fromNow(HOUR_MS));
    assert.deepEqual(bodiesOf(await receiver.peekMessages(1)), ["later"]);
    await sender.cancelScheduledMessages(numbers);
    await sender.sendMessages({ body: "now" });
    const message = await receiveOne(receiver);
    assert((await receiver.renewMessageLock(message)) > new Date());
    await receiver.completeMessage(message);
    assert.equal((await listed(fault)).hits, 7);
  });

  testWithQueue(cluster, "locks expire at once, and as they are used", {}, async ({ queue, sender, receiver }) => {
    await sender.sendMessages(withBodies(["a", "b"]));
    const [first] = await receive(receiver, 2);
    assert.equal((await inject("expire-locks", queue, "--count", "3")).hits, 2);
    const [a, b] = await receive(receiver, 2);
    assert.deepEqual([a.deliveryCount, b.deliveryCount], [1, 1]);
    await assert.rejects(receiver.completeMessage(a), { code: "MessageLockLost" });
    await assert.rejects(receiver.completeMessage(first), { code: "MessageLockLost" });
    await receiver.completeMessage(b);
    assert.equal((await receiveOne(receiver)).deliveryCount, 2);
  });

  testWithQueue(cluster, "a session's lock expires", { requires_session: true }, async ({ queue, client, sender }) => {
    await sender.sendMessages({ body: "a", sessionId: "s" });
    const session = await client.acceptSession(queue, "s", MANUAL);
    const message = await receiveOne(session);
    await inject("expire-locks", queue, "--on", "renew", "--count", "1");
    await assert.rejects(session.renewSessionLock(), { code: "SessionLockLost" });
    const again = await receiveOne(await client.acceptSession(queue, "s", MANUAL));
    assert.deepEqual([again.body, again.deliveryCount], [message.body, 1]);
  });

  for (const kind of ["detach", "drop"]) {
    testWithQueue(cluster, `${kind} refuses a send, which does not happen`, {}, async ({ t, queue, client }) => {
      const sender = connect(t, cluster, IMPATIENT).createSender(queue);
      await inject(kind, queue, "--on", "send", "--count", "1");
      await assert.rejects(sender.sendMessages({ body: "lost" }));
      await sender.sendMessages({ body: "kept" });
      assert.deepEqual(bodiesOf(await peekAll(client, queue)), ["kept"]);
    });

    testWithQueue(cluster, `${kind} ends a receiver that is only waiting`, {}, async ({ queue, sender, receiver }) => {
      await sender.sendMessages({ body: "first" });
      await sender.close();
      await receiver.completeMessage(await receiveOne(receiver));
      const ended = assert.rejects(receiveOne(receiver), kind === "detach" ? /injected fault/ : Error);
      const fault = await inject(kind, queue, "--count", "1");
      await ended;
      assert.equal((await listed(fault)).hits, 1);
    });
  }

  testWithQueue(cluster, "a cut send is stored, and the SDK's retry stores it again", {}, async ({ t, queue }) => {
    const client = connect(t, cluster, { ...IMPATIENT, maxRetries: 3, retryDelayInMs: 10 });
    await inject("cut", queue, "--count", "1");
    await client.createSender(queue).sendMessages({ body: "twice" });
    assert.deepEqual(bodiesOf(await peekAll(client, queue)), ["twice", "twice"]);
  });

  testWithQueue(cluster, "a cut settlement fails, and has happened", {}, async ({ t, queue, sender }) => {
    await sender.sendMessages({ body: "done" });
    const receiver = manualReceiver(connect(t, cluster, IMPATIENT), queue);
    const message = await receiveOne(receiver);
    await inject("cut", queue, "--count", "1");
    await assert.rejects(receiver.completeMessage(message));
    await assertCounts(cluster, queue, { active: 0 });
  });

  test("a topic and each of its subscriptions have faults of their own", async (t) => {
    const topic = await cluster.createTopic();
    for (const name of ["struck", "spared"]) await cluster.createSubscription(topic, name);
    const client = connect(t, cluster);
    const sender = client.createSender(topic);
    await inject("busy", topic, "--count", "1");
    await inject("expire-locks", `${topic}/struck`, "--count", "1");
    await assert.rejects(sender.sendMessages({ body: "no" }), { code: "ServiceBusy" });
    await sender.sendMessages({ body: "yes" });

    const spared = recorder();
    manualReceiver(client, [topic, "spared"]).subscribe(spared);
    await spared.reach(1);
    const struck = manualReceiver(client, [topic, "struck"]);
    await assert.rejects(struck.completeMessage(await receiveOne(struck)), { code: "MessageLockLost" });
    assert.deepEqual(bodiesOf(spared.messages), ["yes"]);
  });
});
