// For ../python/test_content.py: moves COUNT messages from one queue to another, and prints what it saw as JSON.
import { ServiceBusClient } from "@azure/service-bus";

import { receive } from "./support.js";

const [connectionString, from, to, count] = process.argv.slice(2);
const client = new ServiceBusClient(connectionString, { retryOptions: { maxRetries: 0 } });
const messages = await receive(client.createReceiver(from, { receiveMode: "receiveAndDelete" }), Number(count));
await client.createSender(to).sendMessages(messages);
await client.close();

const seen = messages.map(({ body, applicationProperties, messageId, subject, timeToLive }) => {
  return { body, applicationProperties, messageId, subject, timeToLive };
});
console.log(JSON.stringify(seen));
