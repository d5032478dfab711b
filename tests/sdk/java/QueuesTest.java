import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import com.azure.messaging.servicebus.administration.models.EntityStatus;
import com.azure.messaging.servicebus.models.AbandonOptions;
import com.azure.messaging.servicebus.models.DeadLetterOptions;
import com.azure.messaging.servicebus.models.DeferOptions;
import com.azure.messaging.servicebus.models.ServiceBusMessageState;
import com.azure.messaging.servicebus.models.ServiceBusReceiveMode;
import com.azure.messaging.servicebus.models.SubQueue;
import java.net.URI;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class QueuesTest extends Fixture {
  @Test
  void aMessageArrivesAsItWasSent() {
    String queue = queue();
    byte[] body = new byte[300_000];
    new Random(1).nextBytes(body);
    Map<String, Object> properties =
        Map.of(
            "text",
            "é",
            "small",
            -1,
            "large",
            1L << 40,
            "real",
            0.5,
            "flag",
            true,
            "uuid",
            UUID.randomUUID(),
            "span",
            Duration.ofSeconds(3),
            "uri",
            URI.create("urn:a"));
    var sent =
        new ServiceBusMessage(body)
            .setMessageId("id")
            .setCorrelationId("correlation")
            .setSubject("größe")
            .setTo("to")
            .setReplyTo("replies")
            .setContentType("a/b")
            .setTimeToLive(Duration.ofHours(1));
    sent.getApplicationProperties().putAll(properties);
    sender(queue).sendMessage(sent);

    var message = receiveOne(receiver(queue));
    assertArrayEquals(body, message.getBody().toBytes());
    assertEquals(properties, message.getApplicationProperties());
    assertEquals(
        List.of("id", "correlation", "größe", "to", "replies", "a/b"),
        List.of(
            message.getMessageId(),
            message.getCorrelationId(),
            message.getSubject(),
            message.getTo(),
            message.getReplyTo(),
            message.getContentType()));
    assertEquals(1, message.getSequenceNumber());
    assertEquals(0, message.getDeliveryCount());
    assertEquals(message.getEnqueuedTime().plusHours(1), message.getExpiresAt());
    assertTrue(message.getLockedUntil().isAfter(message.getEnqueuedTime()));
  }

  @Test
  void aReceivedMessageCanBeSentAgain() {
    String queue = queue();
    send(queue, "a");
    var receiver = receiver(queue);
    var first = receiveOne(receiver);
    sender(queue).sendMessage(new ServiceBusMessage(first));
    var copy = receiveOne(receiver);
    assertEquals(2, copy.getSequenceNumber());
    assertEquals(first.getTimeToLive(), copy.getTimeToLive());
  }

  @Test
  void aFullBatchIsPeekedAndThenReceivedAndDeletedInOrder() {
    String queue = queue();
    var sender = sender(queue);
    var batch = sender.createMessageBatch();
    List<String> sent =
        numbered(200).stream()
            .map("%8000s"::formatted)
            .takeWhile(body -> batch.tryAddMessage(text(body)))
            .toList();
    assertTrue(batch.getSizeInBytes() > 1_000_000);
    sender.sendMessages(batch);

    var receiver =
        closing(
            manual()
                .queueName(queue)
                .receiveMode(ServiceBusReceiveMode.RECEIVE_AND_DELETE)
                .buildClient());
    assertEquals(sent, bodies(peekAll(receiver)));
    assertEquals(sent, bodies(receive(receiver, sent.size())));
    assertHolds(receiver);
  }

  /** The SDK settles on the link, but through $management what it fetched by number. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void everySettlement(boolean deferredFirst) {
    String queue = queue();
    send(queue, "complete", "abandon", "defer", "dead-letter");
    var receiver = receiver(queue);
    var messages = receive(receiver, 4);
    if (deferredFirst) {
      messages.forEach(receiver::defer);
      messages = receiver.receiveDeferredMessageBatch(List.of(1L, 2L, 3L, 4L)).stream().toList();
    }
    Map<String, Object> note = Map.of("note", "seen");
    receiver.complete(messages.get(0));
    receiver.abandon(messages.get(1), new AbandonOptions().setPropertiesToModify(note));
    receiver.defer(messages.get(2), new DeferOptions().setPropertiesToModify(note));
    receiver.deadLetter(
        messages.get(3),
        new DeadLetterOptions()
            .setDeadLetterReason("reason")
            .setDeadLetterErrorDescription("description")
            .setPropertiesToModify(note));

    var left = peekAll(receiver);
    assertEquals(List.of("abandon", "defer"), bodies(left));
    assertEquals(1, left.get(0).getDeliveryCount());
    assertEquals(ServiceBusMessageState.DEFERRED, left.get(1).getState());
    left.forEach(message -> assertEquals(note, message.getApplicationProperties()));
    var dead = receiveOne(receiver(queue, SubQueue.DEAD_LETTER_QUEUE));
    assertEquals("reason", dead.getDeadLetterReason());
    assertEquals("description", dead.getDeadLetterErrorDescription());
    assertEquals("seen", dead.getApplicationProperties().get("note"));
  }

  @Test
  void aLockIsRenewedUntilItLapses() {
    String queue =
        queue(
            new CreateQueueOptions()
                .setLockDuration(Duration.ofSeconds(10))
                .setMaxDeliveryCount(1));
    send(queue, "a");
    var receiver = receiver(queue);
    var message = receiveOne(receiver);
    var first = message.getLockedUntil();
    waitUntil("a later deadline", () -> receiver.renewMessageLock(message).isAfter(first));

    var dead = receiveOne(receiver(queue, SubQueue.DEAD_LETTER_QUEUE));
    assertEquals("MaxDeliveryCountExceeded", dead.getDeadLetterReason());
    assertFails(
        ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.renewMessageLock(message));
    assertFails(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.complete(message));
  }

  @Test
  void schedulingAndCancelling() {
    String queue = queue();
    var sender = sender(queue);
    var later = OffsetDateTime.now(ZoneOffset.UTC).plusHours(1).withNano(0);
    List<Long> numbers = new ArrayList<>();
    sender.scheduleMessages(texts(numbered(3)), later).forEach(numbers::add);
    sender.cancelScheduledMessages(numbers);
    long kept = sender.scheduleMessage(text("kept"), later);
    var soon = OffsetDateTime.now().plusSeconds(2).withNano(0);
    sender.sendMessage(text("soon").setScheduledEnqueueTime(soon));

    var receiver = receiver(queue);
    var due = receiveOne(receiver);
    assertFalse(due.getEnqueuedTime().isBefore(soon));
    receiver.complete(due);
    assertHolds(receiver, "kept");
    var waiting = receiver.peekMessage(kept);
    assertEquals(ServiceBusMessageState.SCHEDULED, waiting.getState());
    assertEquals(later, waiting.getScheduledEnqueueTime());
  }

  @Test
  void aPartitionedQueueSpreadsMessagesAndDropsDuplicates() {
    String queue =
        queue(
            new CreateQueueOptions()
                .setPartitioningEnabled(true)
                .setDuplicateDetectionRequired(true));
    var sender = sender(queue);
    for (int number = 0; number < 16; number++) {
      sender.sendMessage(text("first " + (number < 8)).setMessageId("id-" + number % 8));
    }
    var receiver = receiver(queue);
    var messages = receive(receiver, 8);
    assertEquals(Collections.nCopies(8, "first true"), bodies(messages));
    assertTrue(
        messages.stream().map(each -> each.getSequenceNumber() >> 48).distinct().count() > 1);
    messages.forEach(receiver::complete);
    assertHolds(receiver);
  }

  @Test
  void refusals() {
    assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_NOT_FOUND, () -> send("missing", "a"));
    assertFails("could not be found", () -> receiveOne(receiver("missing")));
    String disabled = queue(new CreateQueueOptions().setStatus(EntityStatus.SEND_DISABLED));
    assertFails(ServiceBusFailureReason.MESSAGING_ENTITY_DISABLED, () -> send(disabled, "a"));

    String queue = queue();
    var sender = sender(queue);
    assertFails(
        ServiceBusFailureReason.MESSAGE_SIZE_EXCEEDED,
        () -> sender.sendMessage(new ServiceBusMessage(new byte[1 << 20])));
    sender.sendMessage(text("small"));
    assertHolds(receiver(queue), "small");

    use(shared.connectionString().replace("SharedAccessKey=", "SharedAccessKey=wrong"));
    assertFails(ServiceBusFailureReason.UNAUTHORIZED, () -> send(queue, "a"));
  }

  @Test
  void overTls() {
    String queue = queue();
    bus = connect(shared.connectionString().replace(";UseDevelopmentEmulator=true", ""));
    send(queue, "secret");
    assertHolds(receiver(queue), "secret");
  }

  @Test
  void theExample() throws Exception {
    admin.createQueue("demo");
    var command =
        new ProcessBuilder(
            "java",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            System.getProperty("java.class.path"),
            "SendAndReceive");
    command.environment().put("SERVICEBUS_CONNECTION_STRING", shared.connectionString());
    Process example = command.redirectError(ProcessBuilder.Redirect.INHERIT).start();
    closing(example::destroyForcibly);
    assertEquals(0, example.waitFor());
    assertEquals(
        List.of("sent     Hello from Java", "received Hello from Java"),
        example.inputReader().lines().toList());
    assertHolds(receiver("demo"));
  }
}
