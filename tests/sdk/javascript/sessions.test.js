import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import {
  assertNothingComes,
  bodiesOf,
  connect,
  fromNow,
  MANUAL,
  manualReceiver,
  numbered,
  peekDeadLetters,
  receive,
  receiveOne,
  recorder,
  startCluster,
  takeDeadLetters,
  waitUntil,
} from "./support.js";

const cluster = await startCluster();
after(() => cluster.stop());

/** A test with a new queue that requires sessions. `client` and `rival` use different nodes. */
function testSessions(name, settings, body) {
  test(name, async (t) => {
    const queue = await cluster.createQueue({ requires_session: true, ...settings });
    const [client, rival] = cluster.nodes.slice(0, 2).map((node) => connect(t, node));
    const sender = client.createSender(queue);
    await body({
      t,
      queue,
      client,
      rival,
      sender,
      send: (sessionId, ...bodies) => sender.sendMessages(bodies.map((body) => ({ body, sessionId }))),
      accept: (session, by = client, options = {}) => by.acceptSession(queue, session, { ...MANUAL, ...options }),
    });
  });
}

/** The end of a session reaches its partition a moment after the receiver has closed, or when its lock lapses. */
async function onceFree(accept) {
  let receiver;
  await waitUntil("the session to be free", async () => {
    receiver = await accept().catch((error) => assert.equal(error.code, "SessionCannotBeLocked"));
    return receiver;
  });
  return receiver;
}

const attemptsOf = (messages) => messages.map((message) => [message.body, message.deliveryCount]);

describe("sessions", { concurrency: true }, () => {
  testSessions("a session gives its own messages in order, later ones too", {}, async ({ send, accept }) => {
    const receiver = await accept("a");
    assert.equal(receiver.sessionId, "a");
    assert(receiver.sessionLockedUntilUtc > Date.now());
    for (const body of numbered(5)) await Promise.all([send("a", body), send("A", "other")]);

    const messages = await receive(receiver, 5);
    assert.deepEqual(bodiesOf(messages), numbered(5));
    for (const message of messages) await receiver.completeMessage(message);
    await assertNothingComes(receiver);
  });

  testSessions("one receiver holds it at a time, and closing counts no attempt", {}, async (context) => {
    const { send, accept, rival } = context;
    await send("a", 0, 1);
    const holder = await accept("a");
    await receive(holder, 2);
    await assert.rejects(accept("a", rival), { code: "SessionCannotBeLocked" });
    await holder.close();
    assert.deepEqual(attemptsOf(await receive(await accept("a", rival), 2)), [
      [0, 0],
      [1, 0],
    ]);
  });

  testSessions("a closed connection frees its sessions", {}, async ({ send, accept, rival }) => {
    await send("a", 0);
    await receive(await accept("a", rival), 1);
    await rival.close();
    assert.deepEqual(attemptsOf(await receive(await accept("a"), 1)), [[0, 0]]);
  });

  testSessions("the next session is the oldest free one with messages", {}, async (context) => {
    const { queue, client, rival, send, accept } = context;
    for (const session of ["held", "z", "a"]) await send(session, session);
    await accept("held");
    assert.equal((await rival.acceptNextSession(queue)).sessionId, "z");
    assert.equal((await client.acceptNextSession(queue)).sessionId, "a");

    const waiting = rival.acceptNextSession(queue);
    await sleep(300);
    await send("late", 0);
    assert.deepEqual(bodiesOf(await receive(await waiting, 1)), [0]);
  });

  testSessions("waiting for the next session times out, and then claims none", {}, async (context) => {
    const { t, queue, client, send } = context;
    const impatient = connect(t, cluster, { maxRetries: 0, timeoutInMs: 5000 });
    await assert.rejects(impatient.acceptNextSession(queue), { code: "ServiceTimeout" });
    await send("a", 0);
    assert.equal((await client.acceptNextSession(queue)).sessionId, "a");
  });

  testSessions("an abandoned message comes next, until it is dead", { max_delivery_count: 2 }, async (context) => {
    const { queue, client, send, accept } = context;
    await send("a", "poison", "good");
    const receiver = await accept("a");
    for (const attempt of [0, 1]) {
      const message = await receiveOne(receiver);
      assert.deepEqual(attemptsOf([message]), [["poison", attempt]]);
      await receiver.abandonMessage(message);
    }
    assert.equal((await receiveOne(receiver)).body, "good");
    const [dead] = await takeDeadLetters(client, queue, 1);
    assert.deepEqual([dead.sessionId, dead.deadLetterReason], ["a", "MaxDeliveryCountExceeded"]);
  });

  testSessions("a lapsed lock frees the session and counts an attempt", { lock_duration: "5s" }, async (context) => {
    const { send, accept, rival } = context;
    await send("a", 0, 1);
    const loser = await accept("a");
    const message = await receiveOne(loser);
    const winner = await onceFree(() => accept("a", rival));
    assert(Date.now() >= loser.sessionLockedUntilUtc - 100);
    assert.deepEqual(attemptsOf(await receive(winner, 2)), [
      [0, 1],
      [1, 0],
    ]);
    await assert.rejects(loser.completeMessage(message), { code: "SessionLockLost" });
  });

  testSessions("renewal keeps the session and its messages", { lock_duration: "5s" }, async ({ send, accept }) => {
    await send("a", 0);
    const receiver = await accept("a");
    const message = await receiveOne(receiver);
    let deadline = receiver.sessionLockedUntilUtc;
    for (const end = deadline.getTime() + 1000; Date.now() < end;) {
      await sleep(500);
      const renewed = await receiver.renewSessionLock();
      assert(renewed > deadline);
      deadline = renewed;
    }
    await receiver.completeMessage(message);
  });

  testSessions("state starts null, outlives its messages and can be cleared", {}, async (context) => {
    const { queue, accept, rival } = context;
    const first = await accept("a");
    assert.equal(await first.getSessionState(), null);
    const state = { step: 2, padding: "x".repeat(200_000) };
    await first.setSessionState(state);
    await first.close();
    assert((await cluster.counts(queue)).size_bytes > 200_000);

    assert.equal(await (await accept("b")).getSessionState(), null);
    const second = await accept("a", rival);
    assert.deepEqual(await second.getSessionState(), state);
    await second.setSessionState(null);
    assert.equal(await second.getSessionState(), null);
    assert((await cluster.counts(queue)).size_bytes < 100);
  });

  testSessions("a state that is too large leaves the old one", { max_message_size_kb: 1 }, async ({ accept }) => {
    const receiver = await accept("a");
    await receiver.setSessionState("old");
    await assert.rejects(receiver.setSessionState("x".repeat(2000)), { code: "MessageSizeExceeded" });
    assert.equal(await receiver.getSessionState(), "old");
  });

  testSessions("a holder peeks at its session, a plain receiver at all", {}, async (context) => {
    const { queue, rival, send, accept } = context;
    for (const body of numbered(4)) await send(`s${body % 2}`, body);
    assert.deepEqual(bodiesOf(await (await accept("s1")).peekMessages(10)), [1, 3]);
    assert.deepEqual(bodiesOf(await manualReceiver(rival, queue).peekMessages(10)), numbered(4));
  });

  testSessions("a deferred message belongs to its session's next holder", {}, async (context) => {
    const { queue, client, rival, send, accept } = context;
    await send("a", 0, 1, 2);
    const first = await accept("a");
    const messages = await receive(first, 3);
    const numbers = messages.map((message) => message.sequenceNumber);
    for (const message of messages) await first.deferMessage(message);
    await first.receiveDeferredMessages(numbers[0]);
    await first.close();
    await assert.rejects((await accept("b")).receiveDeferredMessages(numbers), { code: "MessageNotFound" });

    const second = await accept("a", rival);
    const fetched = await second.receiveDeferredMessages(numbers);
    assert.deepEqual(bodiesOf(fetched), [0, 1, 2]);
    await second.completeMessage(fetched[0]);
    await second.deadLetterMessage(fetched[1]);
    await second.abandonMessage(fetched[2]);
    const left = await second.peekMessages(10);
    assert.deepEqual([bodiesOf(left), left[0].state], [[2], "deferred"]);
    assert.deepEqual(bodiesOf(await peekDeadLetters(client, queue)), [1]);
  });

  testSessions("a session can be received and deleted", {}, async ({ send, accept }) => {
    await send("a", 0, 1);
    const receiver = await accept("a", undefined, { receiveMode: "receiveAndDelete" });
    assert.deepEqual(bodiesOf(await receive(receiver, 2)), [0, 1]);
    assert.deepEqual(await receiver.peekMessages(10), []);
  });

  testSessions("a scheduled message wakes a receiver that waits for a session", {}, async (context) => {
    const { queue, rival, sender } = context;
    await sender.scheduleMessages({ body: 0, sessionId: "a" }, fromNow(1500));
    assert.deepEqual(bodiesOf(await receive(await rival.acceptNextSession(queue), 1)), [0]);
  });

  testSessions("a message in a session expires alone", { dead_letter_expired: true }, async (context) => {
    const { queue, client, sender, accept } = context;
    await sender.sendMessages([
      { body: "brief", sessionId: "a", timeToLive: 500 },
      { body: "lasting", sessionId: "a" },
    ]);
    assert.deepEqual(bodiesOf(await takeDeadLetters(client, queue, 1)), ["brief"]);
    assert.equal((await receiveOne(await accept("a"))).body, "lasting");
  });

  testSessions("sessions and plain use do not mix", {}, async ({ queue, client, sender }) => {
    await assert.rejects(sender.sendMessages([{ body: 0, sessionId: "a" }, { body: 1 }]), /SessionId was not set/);
    await assert.rejects(manualReceiver(client, queue).receiveMessages(1), /requires sessions/);
    await assert.rejects(client.acceptNextSession(await cluster.createQueue()), /has no sessions/);
    assert.equal((await cluster.counts(queue)).active, 0);
  });

  testSessions("a processor outlasts its lock by renewing it", { lock_duration: "15s" }, async (context) => {
    const { queue, client, send } = context;
    await send("a", ...numbered(10));
    const receiver = await client.acceptNextSession(queue);
    const lapse = receiver.sessionLockedUntilUtc.getTime();
    const handlers = recorder((message) => sleep(message.body === 0 ? lapse + 500 - Date.now() : 0));
    receiver.subscribe(handlers);
    await handlers.reach(10);
    assert.deepEqual(
      attemptsOf(handlers.messages),
      numbered(10).map((body) => [body, 0]),
    );
    await waitUntil("the completions", async () => (await cluster.counts(queue)).active === 0);
  });
});
