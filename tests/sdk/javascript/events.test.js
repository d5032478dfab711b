import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";

import { EventGridDeserializer, isSystemEvent } from "@azure/eventgrid";
import WebSocket from "ws";

import { connect, manualReceiver, receiveOne, startCluster, waitUntil } from "./support.js";

const ALLOWED = "127.0.0.2";
const FORBIDDEN = "127.0.0.3";
const UNHEARD = "Microsoft.ServiceBus.ActiveMessagesAvailableWithNoListeners";
const DEAD_UNHEARD = "Microsoft.ServiceBus.DeadletterMessagesAvailableWithNoListeners";

const directory = mkdtempSync(join(tmpdir(), "raftbus-events-"));

/** One that is its own CA. */
function makeCertificate(name) {
  const [file, key] = ["pem", "key"].map((ending) => join(directory, `${name}.${ending}`));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -addext`.split(" ");
  execFileSync("openssl", [...request, `subjectAltName=IP:${ALLOWED}`, "-out", file, "-keyout", key], {
    stdio: "pipe",
  });
  return { file, tls: { cert: readFileSync(file), key: readFileSync(key) } };
}

const [ofTheSystem, unknown] = ["system", "unknown"].map(makeCertificate);
process.env.SSL_CERT_FILE = ofTheSystem.file;
const cluster = await startCluster(`webhook_destinations=${ALLOWED}`);
after(async () => {
  rmSync(directory, { recursive: true });
  await cluster.stop();
});

const deserializer = new EventGridDeserializer();

async function agree(request, body, response) {
  if (request.method === "OPTIONS") {
    response.writeHead(200, { "WebHook-Allowed-Origin": request.headers["webhook-request-origin"] }).end();
    return;
  }
  const [event] = await deserializer.deserializeEventGridEvents(body);
  assert(isSystemEvent("Microsoft.EventGrid.SubscriptionValidationEvent", event));
  response.end(JSON.stringify({ ValidationResponse: event.data.validationCode }));
}

/** A webhook. It answers events with its `status`, or not at all while that is null. */
async function listen(t, { host = ALLOWED, validate = agree, tls } = {}) {
  const hook = { status: 200, posts: [], connections: 0 };
  const server = (tls ? https : http).createServer(tls ?? {}, async (request, response) => {
    const body = await text(request);
    if (request.headers["aeg-event-type"] !== "Notification") return validate(request, body, response);
    hook.posts.push({ headers: request.headers, url: request.url, body });
    if (hook.status) response.writeHead(hook.status, hook.headers).end();
  });
  server.on("connection", () => hook.connections++);
  await once(server.listen(0, host), "listening");
  t.after(() => server.close().closeAllConnections());
  hook.port = server.address().port;
  hook.url = `${tls ? "https" : "http"}://${host}:${hook.port}/hook`;
  hook.post = (index) => waitUntil("an event", () => hook.posts.length > index).then(() => hook.posts[index]);
  return hook;
}

const create = (name, url, ...options) => cluster.cli("event-subscription", "create", name, "--url", url, ...options);
const list = async () => (await cluster.cli("event-subscription", "list")).event_subscriptions;
const listed = async (name) => (await list()).find((each) => each.name === name);
const send = (t, entity) => connect(t, cluster).createSender(entity).sendMessages({ body: "hello" });

function assertSigned({ headers, body }, secret) {
  const key = Buffer.from(secret.replace("whsec_", ""), "base64");
  const content = `${headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`;
  assert.equal(headers["webhook-signature"], `v1,${createHmac("sha256", key).update(content).digest("base64")}`);
  assert(Math.abs(headers["webhook-timestamp"] * 1000 - Date.now()) < 300_000);
}

function sharedAccessSignature(uri) {
  const [, name, key] = cluster.connectionString.match(/SharedAccessKeyName=(.*?);SharedAccessKey=(.*?)(;|$)/);
  const [resource, expiry] = [encodeURIComponent(uri), Math.floor(Date.now() / 1000) + 3600];
  const signature = createHmac("sha256", key).update(`${resource}\n${expiry}`).digest("base64");
  return `SharedAccessSignature sr=${resource}&sig=${encodeURIComponent(signature)}&se=${expiry}&skn=${name}`;
}

async function takeOverRest(uri) {
  const response = await fetch(uri, { method: "DELETE", headers: { Authorization: sharedAccessSignature(uri) } });
  return response.json();
}

test("Event Grid's schema, with a key in the URL that is never shown", async (t) => {
  const [hook, queue] = [await listen(t), await cluster.createQueue()];
  const created = await create("grid", `${hook.url}?code=hush`, "--entity", queue, "--type", UNHEARD);
  await send(t, queue);
  const post = await hook.post(0);
  assertSigned(post, created.secret);
  const [event] = await deserializer.deserializeEventGridEvents(post.body);
  assert(isSystemEvent(UNHEARD, event));
  const { requestUri, ...data } = event.data;
  assert.deepEqual(
    [post.url, event.id, event.subject, event.topic, event.dataVersion],
    ["/hook?code=hush", post.headers["webhook-id"], `queues/${queue}`, "/namespaces/default", "1"],
  );
  assert(Math.abs(event.eventTime - Date.now()) < 300_000);
  assert.deepEqual(data, {
    namespaceName: "default",
    entityType: "queue",
    queueName: queue,
    topicName: null,
    subscriptionName: null,
  });
  assert.equal(await takeOverRest(requestUri), "hello");
  await waitUntil("the count", async () => (await listed("grid")).delivered > 0);
  assert.doesNotMatch(JSON.stringify([created.url, await list()]), /hush|whsec/);
  await assert.rejects(create("GRID", hook.url), /already/);
  await cluster.cli("event-subscription", "delete", "grid", "--yes");
  assert.equal(await listed("grid"), undefined);
});

test("CloudEvents over HTTPS, of a subscription's dead letters, with a given secret", async (t) => {
  const secretFile = join(directory, "secret");
  const secret = `whsec_${Buffer.alloc(24, 7).toString("base64")}`;
  writeFileSync(secretFile, `\ufeff${secret}\r\n`);
  const hook = await listen(t, { tls: unknown.tls });
  const topic = await cluster.createTopic();
  await cluster.createSubscription(topic, "s");
  const options = ["--schema", "cloudevents", "--subscription", `${topic}/s`, "--secret-file", secretFile];
  await assert.rejects(create("cloud", hook.url, ...options), /certificate/);
  options.push("--webhook-ca", unknown.file, "--type", DEAD_UNHEARD.split(".").at(-1));
  assert.equal((await create("cloud", hook.url, ...options)).secret, undefined);

  await send(t, topic);
  const receiver = manualReceiver(connect(t, cluster), [topic, "s"]);
  await receiver.deadLetterMessage(await receiveOne(receiver));
  const post = await hook.post(0);
  assertSigned(post, secret);
  assert.match(post.headers["content-type"], /^application\/cloudevents\+json/);
  const [event] = await deserializer.deserializeCloudEvents(post.body);
  assert(isSystemEvent(DEAD_UNHEARD, event));
  assert.deepEqual(
    [event.source, event.subject, event.data.entityType, event.data.topicName, event.data.subscriptionName],
    ["/namespaces/default", `topics/${topic}/subscriptions/s`, "subscriber", topic, "s"],
  );
  assert.equal(await takeOverRest(event.data.requestUri), "hello");
});

test("the system's CAs vouch for a webhook, unless others are named", async (t) => {
  const hook = await listen(t, { tls: ofTheSystem.tls });
  await create("public", hook.url, "--entity", "absent");
  await assert.rejects(create("unwanted", hook.url, "--webhook-ca", unknown.file), /certificate/);
});

test("a relay's listener comes and goes", async (t) => {
  const hook = await listen(t);
  await create("relay", hook.url, "--entity", "door");
  const [host] = cluster.connectionString.match(/localhost:\d+/);
  const headers = { ServiceBusAuthorization: sharedAccessSignature(`http://${host}/door`) };
  const listener = new WebSocket(`ws://${host}/$hc/door?sb-hc-action=listen`, { headers });
  await Promise.all([once(listener, "open"), hook.post(0)]);
  listener.close();
  await hook.post(1);
  const events = await Promise.all(hook.posts.map(({ body }) => deserializer.deserializeEventGridEvents(body)));
  assert.deepEqual(
    events.flat().map(({ eventType, subject, data }) => [eventType, subject, data.relayName, data.listenerCount]),
    [
      ["Raftbus.RelayListenerConnected", "relays/door", "door", 1],
      ["Raftbus.RelayListenerDisconnected", "relays/door", "door", 0],
    ],
  );
});

test("a receiver that does not agree, and bad options", async (t) => {
  const indifferent = await listen(t, { validate: (_, body, response) => response.end(body) });
  const absent = await listen(t, { validate: (_, __, response) => response.writeHead(404).end() });
  for (const [url, options, expected] of [
    [indifferent.url, [], /lacks the validationCode/],
    [indifferent.url, ["--schema", "cloudevents"], /lacks "WebHook-Allowed-Origin: localhost"/],
    [absent.url, [], /failed its validation: .* 404/],
    [absent.url, ["--schema", "xml"], /eventgrid or cloudevents/],
    [absent.url, ["--type", "Active"], /not a type of event/],
    [absent.url, ["--entity="], /name/],
    [absent.url.replace("//", "//user:hush@"), [], /user or password/],
    [absent.url.replace("http", "ftp"), [], /must start with/],
  ]) {
    await assert.rejects(create("unwanted", url, ...options), expected);
  }
  assert.equal(await listed("unwanted"), undefined);
});

test("no spelling and no redirect leads to an address that is not allowed", async (t) => {
  const forbidden = await listen(t, { host: FORBIDDEN });
  for (const host of [FORBIDDEN, "127.3", "0x7f000003", `[::ffff:${FORBIDDEN}]`]) {
    await assert.rejects(create("unwanted", `http://${host}:${forbidden.port}/`), /127\.0\.0\.3, which is not among/);
  }
  const headers = { Location: forbidden.url };
  const early = await listen(t, { validate: (_, __, response) => response.writeHead(307, headers).end() });
  await assert.rejects(create("unwanted", early.url), /307, and redirects are not followed/);

  const [late, queue] = [Object.assign(await listen(t), { status: 307, headers }), await cluster.createQueue()];
  await create("late", late.url, "--entity", queue);
  await send(t, queue);
  await waitUntil("a failure", async () => (await listed("late")).failing);
  assert.match((await listed("late")).last_failure, /307/);
  await waitUntil("the finding", async () =>
    JSON.stringify(await cluster.cli("cluster", "status")).includes("webhook-failing"),
  );
  assert.equal(forbidden.connections, 0);
  await cluster.cli("event-subscription", "delete", "late", "--yes");
});

test("a receiver that hangs delays no other, and has its event again after the nodes have died", async (t) => {
  const [hanging, prompt, queue] = [await listen(t), await listen(t), await cluster.createQueue()];
  hanging.status = null;
  await create("hanging", hanging.url, "--entity", queue);
  await create("prompt", prompt.url, "--entity", queue);
  await send(t, queue);
  await Promise.all([hanging.post(0), prompt.post(1)]);
  await cluster.killAll();
  const { length } = hanging.posts;
  await cluster.restartKilled();
  assert.equal((await hanging.post(length)).body, hanging.posts[0].body);
});
