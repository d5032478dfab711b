import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;

/**
 * Sends a message to the queue "demo", and receives it back. Nothing here is particular to raftbus.
 * It needs com.azure:azure-messaging-servicebus, 7.17.8 or later.
 *
 * <pre>SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' java -cp 'lib/*' SendAndReceive.java</pre>
 */
public final class SendAndReceive {
  private SendAndReceive() {}

  public static void main(String[] arguments) {
    String connectionString = System.getenv("SERVICEBUS_CONNECTION_STRING");
    if (connectionString == null || connectionString.isEmpty()) {
      System.err.println(
          "usage: SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' java SendAndReceive.java");
      System.exit(2);
    }

    ServiceBusClientBuilder bus = new ServiceBusClientBuilder().connectionString(connectionString);
    try (ServiceBusSenderClient sender = bus.sender().queueName("demo").buildClient();
        ServiceBusReceiverClient receiver = bus.receiver().queueName("demo").buildClient()) {
      ServiceBusMessage greeting = new ServiceBusMessage("Hello from Java");
      sender.sendMessage(greeting);
      System.out.println("sent     " + greeting.getBody());

      for (ServiceBusReceivedMessage message : receiver.receiveMessages(1)) {
        System.out.println("received " + message.getBody());
        receiver.complete(message);
      }
    }
  }
}
