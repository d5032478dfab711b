import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;

/** Traffic for python/test_rolling_restart.py, from the SDK with its default settings. */
public final class Traffic {
  private Traffic() {}

  public static void main(String[] arguments) throws IOException, InterruptedException {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, failure) -> System.out.println("failed " + failure));
    ServiceBusClientBuilder bus = new ServiceBusClientBuilder().connectionString(arguments[0]);
    bus.processor()
        .queueName(arguments[1])
        .disableAutoComplete()
        .processMessage(
            context -> {
              context.complete();
              System.out.println("completed " + context.getMessage().getBody());
            })
        .processError(context -> System.out.println("failed " + context.getException()))
        .buildProcessorClient()
        .start();

    ServiceBusSenderClient sender = bus.sender().queueName(arguments[1]).buildClient();
    AtomicBoolean stopping = new AtomicBoolean();
    Thread sending = new Thread(() -> send(sender, stopping));
    sending.start();
    System.in.readAllBytes();
    stopping.set(true);
    sending.join();
    System.out.println("stopped");
    Thread.currentThread().join();
  }

  private static void send(ServiceBusSenderClient sender, AtomicBoolean stopping) {
    for (int number = 0; !stopping.get(); number++) {
      sender.sendMessage(new ServiceBusMessage(Integer.toString(number)));
      System.out.println("sent " + number);
      LockSupport.parkNanos(30_000_000);
    }
  }
}
