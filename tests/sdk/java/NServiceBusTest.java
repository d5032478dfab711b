import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.azure.core.exception.ResourceExistsException;
import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import com.azure.messaging.servicebus.administration.models.CorrelationRuleFilter;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import com.azure.messaging.servicebus.administration.models.CreateRuleOptions;
import com.azure.messaging.servicebus.administration.models.CreateSubscriptionOptions;
import com.azure.messaging.servicebus.administration.models.FalseRuleFilter;
import com.azure.messaging.servicebus.administration.models.RuleFilter;
import com.azure.messaging.servicebus.administration.models.SqlRuleFilter;
import com.azure.messaging.servicebus.models.CompleteOptions;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;

/** What NServiceBus's transport asks of the broker, replayed with the Java SDK while nodes die. */
@ResourceLock("breakable")
class NServiceBusTest extends Fixture {
  private static final Duration LOCK = Duration.ofMinutes(5);
  private static final String TYPES = "NServiceBus.EnclosedMessageTypes";
  private static final RuleFilter BY_HEADER =
      new SqlRuleFilter("[" + TYPES + "] LIKE '%Sales.OrderBilled%'");
  private static final int ORDERS = 40;

  @BeforeEach
  void start() {
    useBreakableCluster();
  }

  private String endpointQueue(Duration lock, String errorQueue) {
    return queue(
        new CreateQueueOptions()
            .setLockDuration(lock)
            .setMaxDeliveryCount(Integer.MAX_VALUE)
            .setMaxSizeInMegabytes(5120)
            .setForwardDeadLetteredMessagesTo(errorQueue));
  }

  private static CreateSubscriptionOptions forwarding(String queue) {
    return new CreateSubscriptionOptions()
        .setLockDuration(LOCK)
        .setMaxDeliveryCount(Integer.MAX_VALUE)
        .setForwardTo(queue)
        .setEnableDeadLetteringOnFilterEvaluationExceptions(false);
  }

  /** On a shared topic a subscription starts shut, and each event type adds a rule over AMQP. */
  private void subscribe(String topic, String queue, RuleFilter filter) {
    admin.createSubscription(
        topic, queue, "$default", forwarding(queue), new CreateRuleOptions(new FalseRuleFilter()));
    try (var rules = bus.ruleManager().topicName(topic).subscriptionName(queue).buildClient()) {
      rules.createRule("Sales.OrderBilled", new CreateRuleOptions(filter));
      assertFails(
          ServiceBusFailureReason.MESSAGING_ENTITY_ALREADY_EXISTS,
          () -> rules.createRule("Sales.OrderBilled", new CreateRuleOptions(filter)));
    }
  }

  private static ServiceBusMessage event(String type, String body) {
    var message = text(body).setMessageId(UUID.randomUUID().toString());
    message.getApplicationProperties().putAll(Map.of(TYPES, type + ";Sales.IEvent", type, true));
    return message;
  }

  /** SendsAtomicWithReceive: the input is completed, and the events published, all or nothing. */
  private final class Endpoint {
    final ServiceBusReceiverClient input;
    final ServiceBusSenderClient output;

    Endpoint(int node, String queue, String topic) {
      bus = connect(breakable.connectionString(node)).enableCrossEntityTransactions();
      input = receiver(queue);
      output = sender(topic);
    }

    void handle(Runnable beforeCommit) {
      var order = receiveOne(input);
      var transaction = input.createTransaction();
      String body = order.getBody().toString();
      output.sendMessages(
          List.of(event("Sales.OrderBilled", body), event("Sales.Unwanted", body)), transaction);
      input.complete(order, new CompleteOptions().setTransactionContext(transaction));
      beforeCommit.run();
      input.commitTransaction(transaction);
    }
  }

  private void assertEachGotOnce(
      List<String> orders, String input, String topic, List<String> subscribers) {
    assertHolds(receiver(input));
    waitUntil(
        "the transfers",
        () -> admin.getQueueRuntimeProperties(input).getTransferMessageCount() == 0);
    for (String queue : subscribers) {
      waitUntil(
          "the forwarding",
          () -> admin.getSubscriptionRuntimeProperties(topic, queue).getTotalMessageCount() == 0);
      assertEquals(
          orders.stream().sorted().toList(),
          bodies(peekAll(receiver(queue))).stream().sorted().toList());
    }
  }

  @Test
  void eachEventIsHandledOnceThoughTheLeaderDies() {
    assertFalse(admin.getQueueExists("$nservicebus-verification-queue"));
    assertFails(
        ServiceBusFailureReason.MESSAGING_ENTITY_NOT_FOUND, () -> send("Sales.Unknown", "a"));
    String errors = endpointQueue(LOCK, null);
    String billing = endpointQueue(LOCK, errors);
    String shipping = endpointQueue(LOCK, errors);
    String audit = endpointQueue(LOCK, errors);
    String placed = admin.createTopic("Sales.OrderPlaced").getName();
    assertThrows(ResourceExistsException.class, () -> admin.createTopic("Sales.OrderPlaced"));
    admin.createSubscription(placed, billing, forwarding(billing));
    String bundle = admin.createTopic("bundle-1").getName();
    var correlation = new CorrelationRuleFilter();
    correlation.getProperties().put("Sales.OrderBilled", true);
    subscribe(bundle, shipping, correlation);
    subscribe(bundle, audit, BY_HEADER);

    int leader = breakable.call("leader", billing).asInt();
    int[] survivors = IntStream.rangeClosed(1, 3).filter(node -> node != leader).toArray();
    var endpoints =
        IntStream.of(survivors).mapToObj(node -> new Endpoint(node, billing, bundle)).toList();
    use(breakable.connectionString(survivors[0]));
    var publisher = sender(placed);
    var commits = new AtomicInteger();
    Runnable killMidway =
        () -> {
          if (commits.incrementAndGet() == ORDERS / 3) {
            breakable.kill(leader);
          }
        };
    var work =
        endpoints.stream()
            .map(
                endpoint ->
                    CompletableFuture.runAsync(
                        () -> numbered(ORDERS / 2).forEach(each -> endpoint.handle(killMidway)),
                        task -> new Thread(task).start()))
            .toList();
    numbered(ORDERS).forEach(order -> publisher.sendMessage(event("Sales.OrderPlaced", order)));
    work.forEach(CompletableFuture::join);

    assertEachGotOnce(numbered(ORDERS), billing, bundle, List.of(shipping, audit));
    assertHolds(receiver(errors));
  }

  @Test
  void aTransactionThatDiesWithItsNodeIsDoneOnceElsewhere() {
    String billing = endpointQueue(Duration.ofSeconds(10), null);
    String shipping = endpointQueue(LOCK, null);
    String billed = topic();
    subscribe(billed, shipping, BY_HEADER);
    int leader = breakable.call("leader", billing).asInt();
    int survivor = leader % 3 + 1;
    use(breakable.connectionString(survivor));
    send(billing, "order");

    var doomed = new Endpoint(leader, billing, billed);
    var killed = new CancellationException();
    assertSame(
        killed,
        assertThrows(
            CancellationException.class,
            () ->
                doomed.handle(
                    () -> {
                      breakable.kill(leader);
                      throw killed;
                    })));
    new Endpoint(survivor, billing, billed).handle(() -> {});
    use(breakable.connectionString(survivor));
    assertEachGotOnce(List.of("order"), billing, billed, List.of(shipping));
  }
}
