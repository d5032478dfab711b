// Sends messages to the queue "demo", and receives each one back. Nothing here is particular to raftbus.
//   npm install @azure/service-bus
//   SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' node send-and-receive.js [COUNT]
import { ServiceBusClient } from "@azure/service-bus";

const connectionString = process.env.SERVICEBUS_CONNECTION_STRING;
const count = Number(process.argv[2] ?? 5);
if (!connectionString || !Number.isInteger(count) || count < 1) {
  console.error("usage: SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' node send-and-receive.js [COUNT]");
  process.exit(2);
}

// If the node that this client is connected to dies, the SDK reconnects. By default that takes it up to 90 s.
const retryOptions = { timeoutInMs: 5000, retryDelayInMs: 500, maxRetries: 10 };
const client = new ServiceBusClient(connectionString, { retryOptions });
const sender = client.createSender("demo");
const receiver = client.createReceiver("demo");
let received = 0;

/** @returns {Promise<boolean>} false if the queue has nothing to give */
async function receiveOne() {
  try {
    const [message] = await receiver.receiveMessages(1, { maxWaitTimeInMs: 5000 });
    if (!message) return false;
    console.log(`received ${message.body}`);
    received++;
    await receiver.completeMessage(message);
  } catch (error) {
    // The SDK does not repeat a receive whose connection was lost. A message that was not completed comes again.
    console.error(`interrupted: ${error}`);
  }
  return true;
}

try {
  for (let number = 1; number <= count; number++) {
    await sender.sendMessages({ body: `Hello ${number} from JavaScript` });
    console.log(`sent     Hello ${number} from JavaScript`);
    await receiveOne();
  }
  for (let tries = 0; received < count && tries < count; tries++) {
    if (!(await receiveOne())) break;
  }
} finally {
  await client.close();
}
