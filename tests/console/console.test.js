// What people come to the console for, done in Chromium against a real cluster.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { once } from "node:events";
import { test } from "node:test";

import {
  connect,
  manualReceiver,
  numbered,
  peekAll,
  receive,
  receiveOne,
  take,
  waitUntil,
} from "../sdk/javascript/support.js";
import {
  api,
  click,
  cluster,
  figure,
  newPage,
  originOf,
  rowWith,
  secondRegion,
  see,
  signedIn,
  snap,
  submit,
  token,
} from "./support.js";

const SPACE = "/namespaces/default";

test("a poison message is found, fixed and resubmitted", async (t) => {
  await cluster.createQueue({ name: "orders" });
  const client = connect(t, cluster);
  const order = (id, quantity) => ({
    body: Buffer.from(
      `{"order":${id},"account":9007199254740993,"lines":[{"sku":"kettle","quantity":${quantity}}],"gift":false}`,
    ),
    subject: "OrderPlaced",
    contentType: "application/json",
    messageId: `order-${id}`,
    applicationProperties: { region: id % 2 ? "eu" : "us", placed: new Date(1e12), weight: 2.5 },
  });
  await client
    .createSender("orders")
    .sendMessages([order(1041, 1), order(1042, -3), order(1043, 2), order(1044, 0), order(1045, 5)]);
  const receiver = manualReceiver(client, "orders", { skipParsingBodyAsJson: true, skipConvertingDate: true });
  const reasons = ["PaymentDeclined", "InvalidQuantity", "PaymentDeclined", "InvalidQuantity", "PaymentDeclined"];
  for (const [i, message] of (await receive(receiver, 5)).entries()) {
    await receiver.deadLetterMessage(message, {
      deadLetterReason: reasons[i],
      deadLetterErrorDescription: "The handler refused it.",
    });
  }

  const page = await signedIn(t);
  await click(page, "Queues", "link");
  assert(!page.url().includes(token));
  await click(rowWith(page, "orders"), "5", "link");
  await click(page, "InvalidQuantity", "link");
  await click(rowWith(page, '"quantity":-3'), "2", "link");
  await see(page.getByRole("region", { name: "Body" }), "9007199254740993");
  await snap(page, "dead letters");
  await click(page, "Edit and resubmit");
  const fixed = order(1042, 3).body.toString();
  await snap(page, "edit");
  await submit(page, "Save and resubmit", { Body: fixed });

  const again = await receiveOne(receiver);
  assert.equal(again.body.toString(), fixed);
  assert.deepEqual([again.messageId, again.subject, again.deliveryCount], ["order-1042", "OrderPlaced", 0]);
  assert.deepEqual(again.applicationProperties, order(1042, 3).applicationProperties);
  await receiver.completeMessage(again);

  await click(rowWith(page, "PaymentDeclined"), "Resubmit");
  await see(page.getByRole("dialog"), "3 messages");
  await submit(page, "Resubmit");
  await figure(page, "Active", "3");
  await click(page, "Purge all");
  await submit(page, "Purge");
  await see(page, "No dead letters");
  assert.equal((await cluster.counts("orders")).active, 3);
});

test("a queue is made, sent to, searched, changed and deleted, by keyboard", async (t) => {
  const page = await signedIn(t, `${SPACE}/queues`, { colorScheme: "dark" });
  /** Presses Tab until that control has the focus, and then types. */
  async function tabTo(name, ...keys) {
    await page.getByText(name, { exact: true }).first().waitFor();
    const focused = () =>
      page.locator(":focus").evaluateAll(([element]) => (element?.labels?.[0]?.firstChild ?? element)?.textContent);
    for (let presses = 0; (await focused()) !== name; presses++) {
      assert(presses < 80, `the keyboard does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
    for (const key of keys) await (key === "Enter" ? page.keyboard.press(key) : page.keyboard.insertText(key));
  }
  await tabTo("New queue", "Enter");
  await page.getByRole("dialog").waitFor();
  await tabTo("Name", "team/inbox");
  await tabTo("Lock duration", "soon", "Enter");
  await see(page.getByRole("alert"), "Lock duration: write a duration");
  await snap(page, "create");
  await page.keyboard.press("Control+a");
  await tabTo("Lock duration", "1m 30s", "Enter");
  await see(page, "No messages");
  for (const body of ["<a><b>first</b></a>", "second"]) {
    await tabTo("Send a message", "Enter");
    await tabTo("Body", body);
    await tabTo("Send", "Enter");
    await rowWith(page, body).waitFor();
  }
  await tabTo("1", "Enter");
  await page.getByRole("link", { name: "XML" }).and(page.locator("[aria-current]")).waitFor();
  await tabTo("Hex", "Enter");
  await see(page, "3c 61 3e 3c 62 3e");

  await page.getByLabel("Text in the body").fill("cond");
  await page.keyboard.press("Enter");
  await rowWith(page, "first").waitFor({ state: "detached" });
  await page.reload();
  await rowWith(page, "second").waitFor();
  assert.equal(await rowWith(page, "first").count(), 0);
  await page.getByLabel("SQL filter").fill("a ==");
  await page.keyboard.press("Enter");
  await see(page.getByRole("alert"), "error parsing");

  await tabTo("Settings", "Enter");
  await click(page, "Edit");
  await submit(page, "Save", { "Max delivery count": "3" });
  await see(rowWith(page, "Max delivery count"), /^3$/);
  const { settings } = await api("GET", `${SPACE}/queues/team%2Finbox`);
  assert.deepEqual([settings.lock_duration_ms, settings.max_delivery_count], [90_000, 3]);
  await click(page, "Delete");
  await submit(page, "Delete", { "Type team/inbox to confirm": "team/inbox" });
  await page.getByRole("heading", { name: "Queues" }).waitFor();
  assert.equal((await api("GET", `${SPACE}/queues?contains=inbox`)).total, 0);
});

test("a rule is tried before it is saved, and the topology shows where messages go", async (t) => {
  await cluster.createQueue({ name: "triage" });
  await cluster.createQueue({ name: "shipping", forward_dead_letters_to: "triage" });
  await cluster.createTopic({ name: "events" });
  await cluster.createSubscription("events", "large", { forward_to: "shipping" });
  await cluster.createSubscription("events", "audit", { forward_dead_letters_to: "triage" });
  const page = await signedIn(t, `${SPACE}/topology`);
  await page.getByRole("link", { name: "queue triage" }).waitFor();
  await snap(page, "topology");
  await click(page, "subscription large", "link");
  await click(page, "Rules", "link");
  await click(page, "Edit");
  const dialog = page.getByRole("dialog");
  await dialog.getByRole("combobox", { name: "Filter" }).selectOption("sql");
  await dialog.getByLabel("Expression").fill("total >");
  await see(dialog, "error parsing");
  await dialog.getByLabel("Expression").fill("total > 100");
  await see(dialog, "No match");
  const sample = dialog.getByRole("region", { name: "Sample message" });
  await click(sample, "Add");
  await sample.getByLabel("Name").fill("total");
  await sample.getByLabel("Type", { exact: true }).selectOption("long");
  await sample.getByLabel("Value").fill("250");
  await see(dialog, "It matches");
  await snap(page, "rule");
  await click(dialog, "Save");
  await rowWith(page, "total > 100").waitFor();

  const client = connect(t, cluster);
  await client
    .createSender("events")
    .sendMessages([99, 101].map((total) => ({ body: total, applicationProperties: { total } })));
  assert.equal((await take(client, "shipping", 1))[0].body, 101);
});

test("a long list is paged and searched, and its counts are live", async (t) => {
  await api("PUT", "/namespaces/crowd");
  await Promise.all(numbered(60, 100).map((n) => api("PUT", `/namespaces/crowd/queues/q${n}`)));
  const page = await signedIn(t, "/namespaces/crowd/queues");
  await see(page, "1 to 50 of 60");
  await click(page, "Next", "link");
  await see(page, "51 to 60 of 60");
  await page.getByRole("searchbox").fill("Q15");
  await page.keyboard.press("Enter");
  await see(page, "1 to 10 of 10");
  await api("POST", "/namespaces/crowd/queues/q157/messages", { messages: numbered(7).map(() => ({ body: "x" })) });
  await rowWith(page, "q157").getByRole("cell", { name: "7", exact: true }).waitFor();
  await page.getByRole("searchbox").fill("");
  await page.keyboard.press("Enter");
  await see(page, "1 to 50 of 60");
  await click(page, "Most messages", "link");
  await see(page, "1 to 1 of 1");
  await rowWith(page, "q157").waitFor();
  await snap(page, "list");
  await click(page, "Most dead letters", "link");
  await see(page, "No queue has dead letters");
  await click(page, "Usage and limits", "link");
  await see(page, "60 of 10,000");
  await snap(page, "usage");
  await click(page, "Delete");
  await submit(page, "Delete", { "Type crowd to confirm": "crowd" });
  await page.getByRole("heading", { name: "Namespaces" }).waitFor();
});

test("whatever clients send stays text", async (t) => {
  const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>`;
  const queue = await cluster.createQueue({ user_metadata: markup });
  const client = connect(t, cluster);
  await client.createSender(queue).sendMessages({
    body: Buffer.from(markup),
    subject: markup,
    contentType: "text/html",
    applicationProperties: { [markup]: markup },
  });
  const receiver = manualReceiver(client, queue);
  await receiver.deadLetterMessage(await receiveOne(receiver), {
    deadLetterReason: markup,
    deadLetterErrorDescription: markup,
  });
  const page = await signedIn(t, `${SPACE}/queues/${queue}/dead-letters?show=1&as=Text`);
  assert.equal(await page.getByRole("region", { name: "Body" }).textContent(), markup);
  await click(page, markup, "link");
  await page.locator("tr.chosen").waitFor();
  await click(page, "Settings", "link");
  await rowWith(page, markup).waitFor();
  await click(page, "Clients", "link");
  await see(rowWith(page, "MSJSClient").filter({ hasText: queue }), "receives");
  assert.equal(await page.locator("main img, main script").count(), 0);
});

test("a namespace's key is offered, and allowed, only what its rights cover", async (t) => {
  const queue = await cluster.createQueue();
  await connect(t, cluster).createSender(queue).sendMessages({ body: "secret" });
  const operator = await signedIn(t, `${SPACE}/keys`);
  await click(operator, "New key");
  await operator.getByLabel("Listen").check();
  await submit(operator, "Create", { Name: "reader" });
  const own = operator.locator("section", { hasText: "reader" });
  await own.getByText("Show").first().click();
  const connectionString = await own.locator("code").first().textContent();
  assert.equal((await peekAll(connect(t, { connectionString }), queue)).length, 1);

  const page = await newPage(t);
  await page.goto(`${originOf(cluster)}/$console#${SPACE}/queues/${queue}?show=1`);
  await page.getByLabel("Token or connection string").fill("a wrong token");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await snap(page, "sign in");
  await page.getByLabel("Token or connection string").fill(` ${connectionString} `);
  await page.keyboard.press("Enter");
  await see(page.getByRole("region", { name: "Body" }), "secret");
  assert.deepEqual(await page.locator("main button").allTextContents(), ["Search", "Download"]);
  assert.deepEqual(await page.locator("aside nav a").allTextContents(), ["Queues", "Topics", "Topology", "Relays"]);
  await snap(page, "listener");

  await click(own, "Delete");
  await submit(operator, "Delete");
  await page.getByRole("button", { name: "Sign in" }).waitFor();
});

test("another site can do nothing, even with the token", async (t) => {
  const site = createServer((_, response) => response.end("<!doctype html>")).listen(0, "127.0.0.1");
  await once(site, "listening");
  t.after(() => site.close());
  const page = await newPage(t);
  const { faults_url: faults } = await api("GET", "/me");
  const attempt = (url, method, body) =>
    page.evaluate(
      ([url, init]) =>
        fetch(url, init).then(
          ({ status }) => status,
          () => "blocked",
        ),
      [url, { method, body, headers: { Authorization: `Bearer ${token}` } }],
    );

  await page.goto(`http://other.test:${site.address().port}/`);
  assert.equal(await attempt(`${originOf(cluster)}/$api${SPACE}/queues/planted`, "PUT"), "blocked");
  assert.equal(await attempt(faults, "POST", '{"kind": "kill", "node": 1}'), "blocked");
  const rebound = await page.goto(`${originOf(cluster).replace("localhost", "other.test")}/$console/`);
  assert.equal(rebound.status(), 403);
  assert.equal(await attempt(`/$api${SPACE}/queues/planted`, "PUT"), 403);
  assert.equal((await api("GET", `${SPACE}/queues?contains=planted`)).total, 0);
  await waitUntil("all nodes to be well", async () => (await api("GET", "/cluster")).healthy);
});

test("a relay is made and deleted", async (t) => {
  const page = await signedIn(t, `${SPACE}/relays`);
  await see(page, "No relays yet");
  await click(page, "New relay");
  await submit(page, "Create", { Name: "office" });
  await see(rowWith(page, "office"), "0 listeners");
  await click(page, "Delete");
  await submit(page, "Delete");
  await see(page, "No relays yet");
});

test("a secondary is promoted, and a drill is held", async (t) => {
  for (const mode of ["metadata", "sync"]) {
    await api("PUT", `/namespaces/${mode}-paired`);
    await cluster.cli("geo", "pair", "--namespace", `${mode}-paired`, "--mode", mode);
    const page = await signedIn(t, `/namespaces/${mode}-paired/geo`, { through: secondRegion });
    await figure(page, "This side", "Secondary");
    await click(page, "Promote");
    await submit(page, "Promote");
    await see(page, "This side is now the primary");
    await figure(page, "This side", "Primary");
  }
  const page = await signedIn(t, "/namespaces/sync-paired/geo");
  await click(page, "Run a drill");
  await submit(page, "Run");
  await see(rowWith(page, "planned, sync"), "passed");
});

test("the leader is killed, which also served the page, and the cluster carries on", async (t) => {
  const queue = await cluster.createQueue({ name: "payments" });
  const leader = await cluster.leader(queue);
  const survivor = await cluster.follower(queue);
  const client = connect(t, survivor);
  const sender = client.createSender(queue);
  let [sent, isOver] = [0, false];
  const traffic = waitUntil(
    "the end of the test",
    async () => isOver || !(await sender.sendMessages({ body: sent }).then(() => ++sent)),
  );

  const watcher = await signedIn(t, "/", { through: survivor });
  const page = await signedIn(t, `${SPACE}/queues/${queue}/replicas`, { through: leader });
  await figure(watcher, "Cluster", "Healthy");
  await see(watcher, /^p99 [\d.,]+ ms$/);
  await see(watcher, /^sent [1-9]/);
  await leader.lendToDev();
  await click(page, "Kill the leader");
  await see(page.getByRole("alert"), "does not answer");
  await see(rowWith(watcher, `Node ${leader.id}`), "Unreachable");
  await figure(watcher, "Cluster", "Degraded");
  isOver = true;
  await traffic;
  await snap(watcher, "degraded");
  const ranked = await signedIn(t, `${SPACE}/queues?most=active`, { through: survivor });
  await see(ranked, "some may be missing");
  await rowWith(ranked, queue).waitFor();
  await snap(page, "own node dead");

  await click(page, `Restart node ${leader.id}`);
  await figure(watcher, "Cluster", "Healthy");
  await figure(page, "Active", sent.toLocaleString("en"));
  await page.getByText("does not answer").waitFor({ state: "detached" });
});
