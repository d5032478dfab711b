// Traffic for python/test_rolling_restart.py, which describes it, from the SDK with its default settings.
import { setTimeout as sleep } from "node:timers/promises";
import { ServiceBusClient } from "@azure/service-bus";

const [connectionString, queue] = process.argv.slice(2);
const client = new ServiceBusClient(connectionString);
const sender = client.createSender(queue);
const receiver = client.createReceiver(queue);
let next = 0;
process.stdin.resume();

async function send() {
  while (!process.stdin.readableEnded) {
    const number = next++;
    await sender.sendMessages({ body: number });
    console.log(`sent ${number}`);
    await sleep(20);
  }
}

async function receive() {
  for (;;) {
    const messages = await receiver.receiveMessages(100);
    await Promise.all(messages.map((message) => receiver.completeMessage(message)));
    for (const message of messages) console.log(`completed ${message.body}`);
  }
}

await Promise.all([Promise.all([send(), send()]).then(() => console.log("stopped")), receive()]);
