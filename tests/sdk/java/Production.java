import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClient;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClientBuilder;

/** The Java SDK as it is used in production, for tests/deploy: {@code Production QUEUE}. */
public final class Production {
  private Production() {}

  public static void main(String[] arguments) {
    String connectionString = System.getenv("SERVICEBUS_CONNECTION_STRING");
    String queue = arguments[0];
    ServiceBusAdministrationClient admin =
        new ServiceBusAdministrationClientBuilder()
            .connectionString(connectionString)
            .buildClient();
    ServiceBusClientBuilder bus = new ServiceBusClientBuilder().connectionString(connectionString);

    admin.createQueue(queue);
    try (ServiceBusSenderClient sender = bus.sender().queueName(queue).buildClient();
        ServiceBusReceiverClient receiver = bus.receiver().queueName(queue).buildClient()) {
      sender.sendMessage(new ServiceBusMessage("hello"));
      System.out.println(admin.getQueueRuntimeProperties(queue).getActiveMessageCount());
      ServiceBusReceivedMessage message = receiver.receiveMessages(1).iterator().next();
      receiver.complete(message);
      System.out.println(message.getBody());
    }
  }
}
