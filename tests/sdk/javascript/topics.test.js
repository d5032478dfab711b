import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import {
  bodiesOf,
  connect,
  manualReceiver,
  numbered,
  peekAll,
  peekDeadLetters,
  receive,
  recorder,
  sequenceNumbersOf,
  startCluster,
  take,
  takeDeadLetters,
  waitUntil,
  withBodies,
} from "./support.js";

const cluster = await startCluster();
after(() => cluster.stop());

/** A test with a new topic. `subscribe(name, rules, settings)` adds a subscription; a rule is [filter, action]. */
function testTopic(name, body) {
  test(name, async (t) => {
    const topic = await cluster.createTopic();
    const client = connect(t, cluster);

    async function subscribe(subscription, rules, settings) {
      await cluster.createSubscription(topic, subscription, settings);
      if (rules) {
        const manager = client.createRuleManager(topic, subscription);
        await manager.deleteRule("$Default");
        for (const [rule, parts] of Object.entries(rules)) await manager.createRule(rule, ...parts);
      }
      return [topic, subscription];
    }
    await body({ topic, client, subscribe, sender: client.createSender(topic) });
  });
}

const sql = (sqlExpression) => ({ sqlExpression });
const propertiesOf = (messages) => messages.map((message) => message.applicationProperties ?? {});

describe("subscriptions", { concurrency: 4 }, () => {
  testTopic("each gets its own copy of what is sent while it exists", async ({ client, subscribe, sender }) => {
    await sender.sendMessages({ body: "to nobody" });
    const early = await subscribe("early");
    await sender.sendMessages(withBodies([0, 1]));
    const late = await subscribe("late");
    await sender.sendMessages({ body: 2 });

    const receiver = manualReceiver(client, early);
    const messages = await receive(receiver, 3);
    assert.deepEqual(bodiesOf(messages), [0, 1, 2]);
    assert.deepEqual(sequenceNumbersOf(messages), [1, 2, 3]);
    assert.deepEqual(
      messages.map((message) => message.enqueuedSequenceNumber),
      [2, 3, 4],
    );
    await receiver.completeMessage(messages[0]);
    await receiver.deferMessage(messages[1]);
    await receiver.renewMessageLock(messages[2]);
    await receiver.deadLetterMessage(messages[2], { deadLetterReason: "why", deadLetterErrorDescription: "how" });

    assert.deepEqual(bodiesOf(await receiver.receiveDeferredMessages(messages[1].sequenceNumber)), [1]);
    assert.deepEqual(bodiesOf(await peekDeadLetters(client, early)), [2]);
    assert.deepEqual(await peekDeadLetters(client, late), []);
    const [untouched, ...more] = await peekAll(client, late);
    assert.deepEqual([untouched.body, untouched.deadLetterReason, more], [2, undefined, []]);
  });

  testTopic("different messages never get the same id from the broker", async ({ client, subscribe, sender }) => {
    const sources = [await subscribe("a", { a: [{ subject: "a" }] }), await subscribe("b", { b: [{ subject: "b" }] })];
    await sender.sendMessages(["a", "b"].map((subject) => ({ body: 0, subject })));
    const [[a], [b]] = await Promise.all(sources.map((source) => peekAll(client, source)));
    assert.notEqual(a.messageId, b.messageId);
  });

  testTopic("one that is deleted takes its messages with it", async ({ topic, client, subscribe, sender }) => {
    const source = await subscribe("gone");
    await sender.sendMessages({ body: "x".repeat(10_000) });
    await cluster.cli("subscription", "delete", `${topic}/gone`, "--yes");
    await assert.rejects(manualReceiver(client, source).receiveMessages(1), { code: "MessagingEntityNotFound" });
    await waitUntil("the topic to be empty", async () => (await cluster.counts(topic, "topic")).size_bytes === 0);

    await subscribe("gone");
    await sender.sendMessages({ body: "new" });
    assert.deepEqual(bodiesOf(await peekAll(client, source)), ["new"]);
  });

  testTopic("a topic is not received from, nor a subscription sent to", async ({ topic, client, subscribe }) => {
    await subscribe("s");
    await assert.rejects(manualReceiver(client, topic).receiveMessages(1), /from its subscriptions/);
    const sender = client.createSender(`${topic}/Subscriptions/s`);
    await assert.rejects(sender.sendMessages({ body: 0 }), /cannot be sent to a subscription/);
  });

  testTopic("processors of two subscriptions each complete everything", async ({ client, subscribe, sender }) => {
    const sources = [await subscribe("a"), await subscribe("b")];
    const recorders = sources.map((source) => {
      const handlers = recorder();
      client.createReceiver(...source).subscribe(handlers, { maxConcurrentCalls: 10 });
      return handlers;
    });
    await sender.sendMessages(withBodies(numbered(100)));
    for (const [index, handlers] of recorders.entries()) {
      await handlers.reach(100);
      assert.deepEqual(bodiesOf(handlers.messages), numbered(100));
      await waitUntil("the completions", async () => (await peekAll(client, sources[index])).length === 0);
    }
  });
});

describe("filters", { concurrency: 4 }, () => {
  testTopic("the true filter takes all; the false one, or no rule, nothing", async (context) => {
    const { topic, client, subscribe, sender } = context;
    const sources = [await subscribe("all", {}), await subscribe("none", {}), await subscribe("bare", {})];
    await cluster.cli("rule", "create", `${topic}/all/r`, "--match-all");
    await cluster.cli("rule", "create", `${topic}/none/r`, "--match-none");
    await sender.sendMessages({ body: 0 });
    const held = await Promise.all(sources.map((source) => peekAll(client, source)));
    assert.deepEqual(held.map(bodiesOf), [[0], [], []]);
  });

  testTopic("a correlation filter needs all its conditions, case and all", async ({ client, subscribe, sender }) => {
    const fields = {
      correlationId: "c",
      messageId: "m",
      to: "t",
      replyTo: "r",
      subject: "s",
      sessionId: "g",
      replyToSessionId: "h",
      contentType: "text/plain",
    };
    const applicationProperties = { text: "a", number: 7, flag: true };
    const filter = { ...fields, applicationProperties };
    const source = await subscribe("s", { all: [filter] });

    const misses = [
      ...Object.entries(fields).map(([name, value]) => ({ [name]: value.toUpperCase() })),
      ...[{ text: "A" }, { number: 8 }, { number: "7" }, { flag: false }, { flag: null }].map((change) => ({
        applicationProperties: { ...applicationProperties, ...change },
      })),
      { applicationProperties: {} },
    ];
    for (const miss of misses) await sender.sendMessages({ ...filter, ...miss, body: miss });
    await sender.sendMessages({ ...fields, applicationProperties: { ...applicationProperties, more: 1 }, body: "hit" });
    assert.deepEqual(bodiesOf(await peekAll(client, source)), ["hit"]);
  });

  testTopic("SQL filters select in three-valued logic", async ({ client, subscribe, sender }) => {
    const selections = {
      "size > 5 AND colour = 'red'": ["big"],
      "NOT (size > 5)": ["small"],
      "size * 2 = 5 OR colour IN ('green', 'red')": ["big", "small"],
      "colour <> 'red'": ["small", "null"],
      "colour IS NULL": ["null", "bare"],
      "EXISTS(colour) AND NOT EXISTS(size)": ["null"],
      "sys.Label LIKE 'order!_%' ESCAPE '!'": ["big"],
      "sys.CorrelationId = 'c' AND [odd name] = TRUE": ["small"],
      "made < sys.EnqueuedTimeUtc": ["big"],
    };
    const rules = Object.keys(selections).map((text, index) => [`r${index}`, [sql(text), sql("SET seen = 1")]]);
    const source = await subscribe("s", Object.fromEntries(rules));
    await sender.sendMessages([
      { body: "big", subject: "order_1", applicationProperties: { size: 10, colour: "red", made: new Date(0) } },
      {
        body: "small",
        subject: "orders",
        correlationId: "c",
        applicationProperties: { size: 2.5, colour: "Red", "odd name": true },
      },
      { body: "null", applicationProperties: { colour: null } },
      { body: "bare" },
    ]);

    const copies = await peekAll(client, source);
    const selectedBy = (rule) => bodiesOf(copies.filter((copy) => copy.applicationProperties.RuleName === rule));
    const found = Object.keys(selections).map((text, index) => [text, selectedBy(`r${index}`)]);
    assert.deepEqual(Object.fromEntries(found), selections);
    assert.deepEqual(await peekDeadLetters(client, source), []);
  });

  testTopic("rules without an action share a copy; one with an action has its own", async (context) => {
    const { client, subscribe, sender } = context;
    const source = await subscribe("s", {
      a: [sql("1=1")],
      b: [{ subject: "x" }],
      c: [sql("n = 1"), sql("SET n = n + 1; SET text = 'is ' + n; REMOVE secret")],
      d: [{ subject: "x" }, sql("SET RuleName = 'renamed'; SET blank = missing")],
    });
    const other = await subscribe("other");
    await sender.sendMessages({ body: 0, subject: "x", applicationProperties: { n: 1, secret: "s" } });

    assert.deepEqual(propertiesOf(await peekAll(client, source)), [
      { n: 1, secret: "s" },
      { n: 2, text: "is 2", RuleName: "c" },
      { n: 1, secret: "s", RuleName: "renamed", blank: null },
    ]);
    assert.deepEqual(propertiesOf(await take(client, other, 1)), [{ n: 1, secret: "s" }]);
  });

  testTopic("an action overwrites some system fields, and only fills others", async ({ client, subscribe, sender }) => {
    const action = `SET sys.Label = 'new'; SET sys.ContentType = 'a/b'; SET sys.TimeToLive = '01:00:00';
      SET sys.To = 'filled'; SET sys.ReplyTo = 'ignored'; SET sys.CorrelationId = 5`;
    const source = await subscribe("s", { r: [sql("1=1"), sql(action)] });
    await sender.sendMessages({ body: 0, subject: "old", contentType: "c/d", replyTo: "kept" });
    const [copy] = await take(client, source, 1);
    assert.deepEqual(
      [copy.subject, copy.contentType, copy.timeToLive, copy.to, copy.replyTo, copy.correlationId],
      ["new", "a/b", 3_600_000, "filled", "kept", "5"],
    );
  });

  testTopic("a rule that fails costs only its own copy", async ({ client, subscribe, sender }) => {
    const rules = {
      a: [sql("n = 'text'")],
      b: [sql("1=1")],
      c: [sql("1=1"), sql("SET before = 1; SET n = 1 / 0; SET after = 1")],
    };
    const strict = await subscribe("strict", rules);
    const lenient = await subscribe("lenient", rules, { dead_letter_filter_errors: false });
    await sender.sendMessages({ body: 0, applicationProperties: { n: true } });

    for (const source of [strict, lenient])
      assert.deepEqual(propertiesOf(await peekAll(client, source)), [{ n: true }]);
    assert.deepEqual(await peekDeadLetters(client, lenient), []);
    assert.deepEqual(propertiesOf(await takeDeadLetters(client, strict, 2)), [
      {
        n: true,
        DeadLetterReason: "FilterException",
        DeadLetterErrorDescription: "Operator '==' cannot be applied to operands of type 'bool' and 'string'",
      },
      {
        n: true,
        before: 1,
        RuleName: "c",
        DeadLetterReason: "RuleActionException",
        DeadLetterErrorDescription: "Attempted to divide by zero.",
      },
    ]);
  });

  testTopic("a copy that an action makes too large is dead-lettered", async (context) => {
    const { client, subscribe, sender } = context;
    const swollen = await subscribe("swollen", { swell: [sql("1=1"), sql("SET twice = half + half")] });
    await sender.sendMessages({ body: "a", applicationProperties: { half: "x".repeat(20_000) } });
    const [dead] = await takeDeadLetters(client, swollen, 1);
    assert.deepEqual([dead.body, dead.deadLetterReason], ["a", "HeaderSizeExceeded"]);
  });

  testTopic("a subscription with sessions dead-letters a message that has none", async (context) => {
    const { client, subscribe, sender } = context;
    const plain = await subscribe("plain", undefined, { requires_session: true });
    const fill = [sql("1=1"), sql("SET sys.SessionId = 'filled'")];
    const filling = await subscribe("filling", { fill }, { requires_session: true });
    await sender.sendMessages({ body: "without" });
    await sender.sendMessages({ body: "with", sessionId: "own" });

    const [dead] = await takeDeadLetters(client, plain, 1);
    assert.deepEqual([dead.body, dead.deadLetterReason], ["without", "Session id is null."]);
    assert.deepEqual(bodiesOf(await receive(await client.acceptNextSession(...plain), 1)), ["with"]);
    for (const [session, body] of Object.entries({ filled: "without", own: "with" })) {
      const [message] = await receive(await client.acceptSession(...filling, session), 1);
      assert.deepEqual([message.body, message.sessionId], [body, session]);
    }
  });
});

describe("the rule manager", { concurrency: 4 }, () => {
  async function listed(manager) {
    const rules = [];
    for await (const rule of manager.listRules()) rules.push(rule);
    return rules;
  }
  const namesOf = (rules) => rules.map((rule) => rule.name);

  testTopic("lists what it created, and a change holds for the very next send", async (context) => {
    const { client, subscribe, sender } = context;
    const source = await subscribe("s");
    const manager = client.createRuleManager(...source);
    await sender.sendMessages({ body: "by default" });
    await manager.createRule("sql", sql("a = '<&>'"), sql("SET b = 1"));
    await manager.createRule("correlation", { subject: "x", applicationProperties: { n: 1 } });

    const rules = Object.fromEntries((await listed(manager)).map((rule) => [rule.name, rule]));
    assert.deepEqual(Object.keys(rules).sort(), ["$Default", "correlation", "sql"]);
    assert.equal(rules.$Default.filter.sqlExpression, "1=1");
    assert.deepEqual([rules.sql.filter.sqlExpression, rules.sql.action.sqlExpression], ["a = '<&>'", "SET b = 1"]);
    assert.equal(rules.correlation.filter.subject, "x");
    assert.deepEqual(rules.correlation.filter.applicationProperties, { n: 1 });

    await manager.deleteRule("$default");
    await sender.sendMessages([{ body: "missed" }, { body: "matched", subject: "x", applicationProperties: { n: 1 } }]);
    assert.deepEqual(bodiesOf(await peekAll(client, source)), ["by default", "matched"]);
  });

  testTopic("pages through many rules", async ({ client, subscribe }) => {
    const manager = client.createRuleManager(...(await subscribe("s", {})));
    const names = numbered(105, 100).map((number) => `r${number}`);
    await Promise.all(names.map((name) => manager.createRule(name, { subject: name })));
    assert.deepEqual(namesOf(await listed(manager)).sort(), names);
  });

  testTopic("refuses a bad rule, says why, and changes nothing", async ({ client, subscribe }) => {
    const manager = client.createRuleManager(...(await subscribe("s")));
    for (const [rule, why] of [
      [["r", sql("a = ")], /error parsing the SQL expression/],
      [["r", sql("sys.Subject = 'x'")], /Subject does not exist/],
      [["r", sql("a = @p")], /parameter \(@p\)/],
      [["r", sql(`a = '${"x".repeat(1024)}'`)], /1,?024/],
      [["r", sql("1=1"), sql("SET sys.SequenceNumber = 1")], /not a settable property/],
      [["r".repeat(51), sql("1=1")], /50/],
      [["$Default", sql("1=0")], { code: "MessagingEntityAlreadyExists" }],
    ]) {
      await assert.rejects(manager.createRule(...rule), why);
    }
    await assert.rejects(manager.deleteRule("missing"), { code: "MessagingEntityNotFound" });
    assert.deepEqual(namesOf(await listed(manager)), ["$Default"]);
  });
});
