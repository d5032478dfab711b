import static org.junit.jupiter.api.Assertions.assertEquals;

import com.azure.core.amqp.AmqpRetryOptions;
import com.azure.messaging.servicebus.ServiceBusErrorContext;
import com.azure.messaging.servicebus.ServiceBusProcessorClient;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessageContext;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import com.azure.messaging.servicebus.models.SubQueue;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ProcessorsTest extends Fixture {
  private final List<Throwable> errors = new CopyOnWriteArrayList<>();
  private final List<ServiceBusReceivedMessage> seen = new CopyOnWriteArrayList<>();
  private Duration sessionIdleTimeout = PATIENCE;

  private ServiceBusProcessorClient processor(
      String queue, boolean sessions, Consumer<ServiceBusReceivedMessage> work) {
    Consumer<ServiceBusReceivedMessageContext> handler =
        context -> {
          seen.add(context.getMessage());
          work.accept(context.getMessage());
        };
    Consumer<ServiceBusErrorContext> onError = context -> errors.add(context.getException());
    return sessions
        ? bus.sessionProcessor()
            .queueName(queue)
            .maxConcurrentSessions(2)
            .sessionIdleTimeout(sessionIdleTimeout)
            .processMessage(handler)
            .processError(onError)
            .buildProcessorClient()
        : bus.processor()
            .queueName(queue)
            .maxConcurrentCalls(4)
            .prefetchCount(10)
            .processMessage(handler)
            .processError(onError)
            .buildProcessorClient();
  }

  private void drain(String queue, boolean sessions, Consumer<ServiceBusReceivedMessage> work) {
    closing(processor(queue, sessions, work)).start();
    waitUntil(
        "an empty queue",
        () -> admin.getQueueRuntimeProperties(queue).getActiveMessageCount() == 0);
  }

  @Test
  void aProcessorCompletesEachMessageAndRetriesAFailingOne() {
    String queue = queue(new CreateQueueOptions().setMaxDeliveryCount(3));
    sender(queue).sendMessages(texts(numbered(30)));
    drain(
        queue,
        false,
        message -> {
          if (message.getBody().toString().equals("7")) {
            throw new IllegalStateException("poison");
          }
        });
    var expected = Stream.concat(numbered(30).stream(), Stream.of("7", "7"));
    assertEquals(expected.sorted().toList(), bodies(seen).stream().sorted().toList());
    assertEquals(3, errors.size(), errors::toString);
    assertHolds(receiver(queue, SubQueue.DEAD_LETTER_QUEUE), "7");
  }

  @Test
  void aSessionProcessorTakesMoreSessionsThanItHoldsAtOnceEachInOrder() {
    String queue = queue(new CreateQueueOptions().setSessionRequired(true));
    numbered(4).forEach(session -> sendInSession(queue, session, "1", "2", "3"));
    sessionIdleTimeout = Duration.ofSeconds(5);
    drain(queue, true, message -> {});
    var bySession =
        seen.stream().collect(Collectors.groupingBy(ServiceBusReceivedMessage::getSessionId));
    numbered(4).forEach(id -> assertEquals(List.of("1", "2", "3"), bodies(bySession.get(id))));
    assertEquals(List.of(), errors);
  }

  /** It is not told which node the cluster's port leads to, so each is killed in turn. */
  @Test
  @ResourceLock("breakable")
  void aProcessorReconnectsWhenItsNodeDies() {
    useBreakableCluster();
    String queue = queue();
    bus.retryOptions(new AmqpRetryOptions());
    closing(processor(queue, false, message -> {})).start();
    for (int node = 1; node <= 3; node++) {
      breakable.kill(node);
      String body = "after node " + node;
      bus = connect(breakable.connectionString(node % 3 + 1));
      try (var sender = sender(queue)) {
        sender.sendMessage(text(body));
      }
      waitUntil(body, () -> bodies(seen).contains(body));
      breakable.call("restart_killed");
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void workOutlastsTheLockDuration(boolean sessions) {
    Duration lock = Duration.ofSeconds(10);
    String queue =
        queue(new CreateQueueOptions().setSessionRequired(sessions).setLockDuration(lock));
    sendInSession(queue, "a", "slow");
    drain(
        queue,
        sessions,
        message -> {
          Instant end = Instant.now().plus(lock).plusSeconds(1);
          waitUntil("the first deadline to pass", () -> Instant.now().isAfter(end));
        });
    assertEquals(List.of("slow"), bodies(seen));
    assertEquals(List.of(), errors);
  }
}
