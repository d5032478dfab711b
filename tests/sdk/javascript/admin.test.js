import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { ServiceBusAdministrationClient } from "@azure/service-bus";

import {
  bodiesOf,
  connect,
  manualReceiver,
  numbered,
  receive,
  receiveOne,
  startCluster,
  withBodies,
} from "./support.js";

const INFINITE = "P10675199DT2H48M5.4775807S";

const cluster = await startCluster();
after(() => cluster.stop());

function administer({ connection_string }) {
  const options = { tlsOptions: { ca: readFileSync(cluster.caFile, "utf8") }, retryOptions: { maxRetries: 0 } };
  return new ServiceBusAdministrationClient(connection_string, options);
}

/** Runs `body` in a namespace of its own. */
function testInNamespace(title, body) {
  test(title, async (t) => {
    const name = `n${randomBytes(6).toString("hex")}`;
    const space = await cluster.cli("namespace", "create", name);
    const client = connect(t, { connectionString: space.connection_string });
    await body({
      name,
      admin: administer(space),
      client,
      cli: (...words) => cluster.cli(...words, "--namespace", name),
    });
  });
}

const pick = (object, like) => Object.fromEntries(Object.keys(like).map((key) => [key, object[key]]));
const assertHas = (object, expected) => assert.deepEqual(pick(object, expected), expected);
const namesOf = (things) => things.map((thing) => thing.name ?? thing.subscriptionName);

async function collect(iterable) {
  const all = [];
  for await (const each of iterable) all.push(each);
  return all;
}

// For each property, its value at creation and after an update.
const shared = {
  defaultMessageTimeToLive: ["P14DT0.5S", INFINITE],
  autoDeleteOnIdle: ["PT10M", "P400D"],
  enableBatchedOperations: [false, true],
  userMetadata: ['café <b> & "it\'s" 🚌', "]]>"],
  status: ["Disabled", "Active"],
};
const sendable = {
  maxSizeInMegabytes: [2048, 81920],
  maxMessageSizeInKilobytes: [256, 512],
  requiresDuplicateDetection: [true, true],
  duplicateDetectionHistoryTimeWindow: ["PT20S", "P7D"],
};
const receivable = {
  lockDuration: ["PT5S", "PT5M"],
  maxDeliveryCount: [1, 2 ** 31 - 1],
  deadLetteringOnMessageExpiration: [true, false],
  requiresSession: [true, true],
};
const kinds = {
  Queue: { ...shared, ...sendable, ...receivable },
  Topic: { ...shared, ...sendable, supportOrdering: [false, true] },
  Subscription: { ...shared, ...receivable, deadLetteringOnFilterEvaluationExceptions: [false, true] },
};

for (const [kind, properties] of Object.entries(kinds)) {
  testInNamespace(`every property of a ${kind.toLowerCase()} round-trips`, async ({ admin }) => {
    await admin.createTopic("a/parent");
    const path = kind === "Subscription" ? ["a/parent", "Mine"] : ["shop/Mine"];
    const names = kind === "Subscription" ? { topicName: path[0], subscriptionName: path[1] } : { name: path[0] };
    const [first, second] = [0, 1].map((index) => ({
      ...Object.fromEntries(Object.entries(properties).map(([key, pair]) => [key, pair[index]])),
      ...names,
    }));
    const exists = () => admin[`${kind.toLowerCase()}Exists`](...path);

    assertHas(await admin[`create${kind}`](...path, first), first);
    assert.equal(await exists(), true);
    await assert.rejects(admin[`create${kind}`](...path), { code: "MessageEntityAlreadyExistsError" });
    const read = await admin[`get${kind}`](...path);
    assertHas(read, { ...first, availabilityStatus: "Available" });

    assertHas(await admin[`update${kind}`]({ ...read, ...second }), second);
    assertHas((await collect(admin[`list${kind}s`](...path.slice(0, -1)))).at(-1), second);

    await admin[`delete${kind}`](...path);
    assert.equal(await exists(), false);
    for (const verb of ["get", "delete"]) {
      await assert.rejects(admin[`${verb}${kind}`](...path), { code: "MessageEntityNotFoundError" });
    }
    await assert.rejects(admin[`update${kind}`](read), { code: "MessageEntityNotFoundError" });
  });
}

testInNamespace("refusals have Azure's kinds", async ({ name, admin, cli }) => {
  assertHas(await admin.getNamespaceProperties(), { name, messagingSku: "Premium", messagingUnits: 1 });
  const queue = await admin.createQueue("q");
  const invalid = (message) => ({ code: "ServiceError", statusCode: 400, message });
  await assert.rejects(admin.createQueue("other", { lockDuration: "1 minute" }), invalid(/LockDuration/));
  await assert.rejects(admin.createQueue("other", { forwardTo: "absent" }), invalid(/SubCode=40400.*'absent'/));
  await assert.rejects(admin.updateQueue({ ...queue, requiresSession: true }), invalid(/cannot be changed/));
  await assert.rejects(admin.createQueue("other", { userMetadata: "x".repeat(300_000) }), { statusCode: 413 });

  await cli("namespace", "update", name, "--max-entities", "1");
  await assert.rejects(admin.createTopic("other"), { code: "QuotaExceededError" });
  const stranger = administer(await cli("key", "create", "k", "--rights", "send,listen"));
  await assert.rejects(stranger.getQueue("q"), { code: "UnauthorizedRequestError" });
});

testInNamespace("lists page through everything in order", async ({ admin }) => {
  const names = numbered(5).map((number) => `e${number}`);
  for (const name of names.toReversed()) {
    await admin.createQueue(`q/${name}`);
    await admin.createTopic(name);
    await admin.createSubscription("e4", name);
  }
  for (const name of names) await admin.createRule("e4", "e4", name, { subject: name });
  const queues = names.map((name) => `q/${name}`);
  for (const [list, expected] of [
    [admin.listQueues(), queues],
    [admin.listQueuesRuntimeProperties(), queues],
    [admin.listTopics(), names],
    [admin.listTopicsRuntimeProperties(), names],
    [admin.listSubscriptions("e4"), names],
    [admin.listSubscriptionsRuntimeProperties("e4"), names],
    [admin.listRules("e4", "e4"), ["$Default", ...names]],
  ]) {
    const pages = await collect(list.byPage({ maxPageSize: 2 }));
    assert.deepEqual(pages.map(namesOf), [expected.slice(0, 2), expected.slice(2, 4), expected.slice(4)]);
  }
  assert.deepEqual(await collect(admin.listSubscriptions("e0")), []);
});

testInNamespace("runtime properties add up a partitioned entity", async ({ admin, client }) => {
  const queue = await admin.createQueue("q", { enablePartitioning: true, enableExpress: true });
  assertHas(await admin.updateQueue(queue), {
    enablePartitioning: true,
    enableExpress: true,
    maxSizeInMegabytes: 16384,
  });
  await admin.createTopic("t");
  await admin.createSubscription("t", "s");
  for (const sender of [client.createSender("q"), client.createSender("t")]) {
    for (const message of withBodies(numbered(5))) await sender.sendMessages(message);
    await sender.scheduleMessages({ body: "later" }, new Date(Date.now() + 86_400_000));
  }
  for (const receiver of [manualReceiver(client, "q"), client.createReceiver("t", "s")]) {
    await receiver.deadLetterMessage(await receiveOne(receiver));
  }
  const counts = { activeMessageCount: 4, deadLetterMessageCount: 1, transferMessageCount: 0 };
  const runtime = await admin.getQueueRuntimeProperties("q");
  assertHas(runtime, { ...counts, scheduledMessageCount: 1, totalMessageCount: 6 });
  assert(runtime.sizeInBytes > 0 && runtime.createdAt <= runtime.modifiedAt && runtime.createdAt <= runtime.accessedAt);
  assertHas(await admin.getSubscriptionRuntimeProperties("t", "s"), { ...counts, totalMessageCount: 5 });
  assertHas(await admin.getTopicRuntimeProperties("t"), { subscriptionCount: 1, scheduledMessageCount: 1 });
});

testInNamespace("every kind of rule round-trips, also one made over AMQP", async ({ admin, client }) => {
  const values = { text: "a <&> b", number: 0.1, whole: 5, flag: false, time: new Date("2020-07-05T11:12:13.456Z") };
  const sql = {
    sqlExpression: "a < @whole AND b = 'it''s' AND c <> @text AND d > @number AND e = @flag AND f < @time",
    sqlParameters: Object.fromEntries(Object.entries(values).map(([key, value]) => [`@${key}`, value])),
  };
  const action = { sqlExpression: "SET c = @c", sqlParameters: { "@c": "d" } };
  await admin.createTopic("a/t");
  await admin.createSubscription("a/t", "s", { defaultRuleOptions: { name: "First", filter: sql, action } });
  const rule = await admin.getRule("a/t", "s", "First");
  assertHas(rule, { name: "First", filter: sql, action });

  const fields = ["correlationId", "messageId", "to", "replyTo", "subject", "sessionId", "replyToSessionId"];
  const filter = {
    ...Object.fromEntries([...fields, "contentType"].map((field) => [field, `<${field}>`])),
    applicationProperties: values,
  };
  assertHas(await admin.updateRule("a/t", "s", { ...rule, filter }), { filter, action });
  await assert.rejects(admin.createRule("a/t", "s", "bad", { sqlExpression: "a = = 1" }), { statusCode: 400 });

  await client.createRuleManager("a/t", "s").createRule("linked", { applicationProperties: { whole: 5, text: "x" } });
  assert.deepEqual((await admin.getRule("a/t", "s", "linked")).filter.applicationProperties, { whole: 5, text: "x" });
  await admin.deleteRule("a/t", "s", "First");
  assert.deepEqual(
    [await admin.ruleExists("a/t", "s", "First"), await admin.ruleExists("a/t", "s", "linked")],
    [false, true],
  );
});

testInNamespace("forwarding and authorization rules round-trip and work", async ({ admin, client }) => {
  await admin.createQueue("in/box");
  const [primaryKey, secondaryKey] = numbered(2).map(() => randomBytes(32).toString("base64"));
  const authorizationRules = [
    { claimType: "SharedAccessKey", accessRights: ["Send", "Listen"], keyName: "app", primaryKey, secondaryKey },
  ];
  const options = { forwardTo: "in/box", forwardDeadLetteredMessagesTo: "in/box", authorizationRules };
  const queue = await admin.updateQueue(await admin.createQueue("q", options));
  assert.match(queue.forwardTo, /^sb:\/\/localhost:\d+\/in\/box$/);
  assertHas(queue, { forwardDeadLetteredMessagesTo: queue.forwardTo, authorizationRules });
  await client.createSender("q").sendMessages({ body: "moved" });
  assert.equal((await receiveOne(manualReceiver(client, "in/box"))).body, "moved");

  const cleared = await admin.updateQueue({ ...queue, forwardTo: undefined, authorizationRules: [] });
  assertHas(cleared, { forwardTo: undefined, authorizationRules: undefined });
});

testInNamespace("updates of a topic and its subscription keep links and locks", async ({ admin, client }) => {
  const topic = await admin.createTopic("t");
  const subscription = await admin.createSubscription("t", "s");
  const sender = client.createSender("t");
  const receiver = client.createReceiver("t", "s", { maxAutoLockRenewalDurationInMs: 0 });
  await sender.sendMessages({ body: "before" });
  const held = await receiveOne(receiver);

  await admin.updateTopic({ ...topic, maxSizeInMegabytes: 2048 });
  await admin.updateSubscription({ ...subscription, maxDeliveryCount: 3 });
  await admin.createRule("t", "s", "more", { subject: "x" });
  await admin.createSubscription("t", "other");
  await admin.deleteSubscription("t", "other");

  await receiver.completeMessage(held);
  await sender.sendMessages({ body: "after" });
  assert.deepEqual(bodiesOf(await receive(receiver, 1)), ["after"]);
  assertHas(await admin.getSubscriptionRuntimeProperties("t", "s"), { totalMessageCount: 1 });
});
