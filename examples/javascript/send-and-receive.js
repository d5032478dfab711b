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
try {
  const sender = client.createSender("demo");
  const receiver = client.createReceiver("demo");
  for (let number = 1; number <= count; number++) {
    await sender.sendMessages({ body: `Hello ${number} from JavaScript` });
    console.log(`sent     Hello ${number} from JavaScript`);

    for (const message of await receiver.receiveMessages(1, { maxWaitTimeInMs: 5000 })) {
      console.log(`received ${message.body}`);
      // After a reconnection the first try may have worked already. If it has not, the message comes again.
      await receiver.completeMessage(message).catch(() => console.error(`not confirmed: ${message.body}`));
    }
  }
} finally {
  await client.close();
}
