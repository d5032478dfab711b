// The JavaScript SDK as it is used in production: `client.js QUEUE`.
import { ServiceBusAdministrationClient, ServiceBusClient } from "@azure/service-bus";

const connectionString = process.env.SERVICEBUS_CONNECTION_STRING;
const queue = process.argv[2];
const admin = new ServiceBusAdministrationClient(connectionString);
const client = new ServiceBusClient(connectionString);

await admin.createQueue(queue);
await client.createSender(queue).sendMessages({ body: "hello" });
console.log(`${(await admin.getQueueRuntimeProperties(queue)).activeMessageCount}`);
const receiver = client.createReceiver(queue);
const [message] = await receiver.receiveMessages(1);
await receiver.completeMessage(message);
console.log(message.body);
await client.close();
