import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import com.azure.messaging.servicebus.ServiceBusTransactionContext;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import com.azure.messaging.servicebus.administration.models.EntityStatus;
import com.azure.messaging.servicebus.models.AbandonOptions;
import com.azure.messaging.servicebus.models.CompleteOptions;
import com.azure.messaging.servicebus.models.DeadLetterOptions;
import com.azure.messaging.servicebus.models.DeferOptions;
import com.azure.messaging.servicebus.models.ServiceBusMessageState;
import com.azure.messaging.servicebus.models.SubQueue;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class TransactionsTest extends Fixture {
  private static void finish(
      ServiceBusSenderClient sender, ServiceBusTransactionContext transaction, boolean commit) {
    if (commit) {
      sender.commitTransaction(transaction);
    } else {
      sender.rollbackTransaction(transaction);
    }
  }

  private static CompleteOptions in(ServiceBusTransactionContext transaction) {
    return new CompleteOptions().setTransactionContext(transaction);
  }

  /** The SDK does not notice that a transaction's send was refused, so the commit must tell. */
  private static void assertRefused(
      String cause, ServiceBusSenderClient sender, ServiceBusTransactionContext transaction) {
    assertFails(cause, () -> sender.commitTransaction(transaction));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void sendsAppearAtCommitOrNever(boolean commit) {
    String queue = queue();
    var sender = sender(queue);
    var receiver = receiver(queue);
    var transaction = sender.createTransaction();
    sender.sendMessage(text("a"), transaction);
    sender.sendMessages(texts(List.of("b", "c")), transaction);
    long scheduled =
        sender.scheduleMessage(text("later"), OffsetDateTime.now().plusHours(1), transaction);
    sender.sendMessage(text("outside"));
    assertHolds(receiver, "outside");

    finish(sender, transaction, commit);
    if (commit) {
      assertEquals(List.of("outside", "a", "b", "c"), bodies(receive(receiver, 4)));
      assertEquals("later", receiver.peekMessage(scheduled).getBody().toString());
      sender.cancelScheduledMessage(scheduled);
      assertHolds(receiver, "outside", "a", "b", "c");
    } else {
      assertHolds(receiver, "outside");
    }
  }

  @Test
  void largeMessagesAppearAtCommitOrNever() {
    String queue = queue(new CreateQueueOptions().setMaxMessageSizeInKilobytes(4096));
    var sender = sender(queue);
    var receiver = receiver(queue);
    byte[] body = new byte[2_500_000];
    new Random(1).nextBytes(body);
    sender.sendMessage(new ServiceBusMessage(body));
    for (boolean commit : List.of(false, true)) {
      var transaction = sender.createTransaction();
      sender.sendMessage(new ServiceBusMessage(body), transaction);
      sender.scheduleMessage(new ServiceBusMessage(body), OffsetDateTime.now(), transaction);
      finish(sender, transaction, commit);
    }
    assertEquals(3, peekAll(receiver).size());
    for (var message : receive(receiver, 3)) {
      assertArrayEquals(body, message.getBody().toBytes());
    }
  }

  @ParameterizedTest
  @CsvSource({"true,false", "false,false", "true,true", "false,true"})
  void settlementsHappenAtCommitOrNever(boolean commit, boolean throughManagement) {
    String queue = queue();
    String[] bodies = {"complete", "abandon", "defer", "dead-letter"};
    send(queue, bodies);
    var receiver = receiver(queue);
    var messages = receive(receiver, 4);
    if (throughManagement) {
      messages.forEach(receiver::defer);
      messages = receiver.receiveDeferredMessageBatch(List.of(1L, 2L, 3L, 4L)).stream().toList();
    }
    var transaction = receiver.createTransaction();
    receiver.complete(messages.get(0), in(transaction));
    receiver.abandon(messages.get(1), new AbandonOptions().setTransactionContext(transaction));
    receiver.defer(messages.get(2), new DeferOptions().setTransactionContext(transaction));
    receiver.deadLetter(
        messages.get(3),
        new DeadLetterOptions().setDeadLetterReason("reason").setTransactionContext(transaction));
    assertHolds(receiver, bodies);

    finish(sender(queue), transaction, commit);
    var left = peekAll(receiver);
    var dead = peekAll(receiver(queue, SubQueue.DEAD_LETTER_QUEUE));
    if (commit) {
      assertEquals(List.of("abandon", "defer"), bodies(left));
      assertEquals(1, left.get(0).getDeliveryCount());
      assertEquals(ServiceBusMessageState.DEFERRED, left.get(1).getState());
      assertEquals("reason", dead.get(0).getDeadLetterReason());
    } else {
      assertEquals(List.of(bodies), bodies(left));
      assertEquals(List.of(), dead);
      // The locks are still their holder's, though the SDK will not settle a message twice.
      messages.forEach(receiver::renewMessageLock);
    }
  }

  @Test
  void transactionsOnOneLinkAreIndependent() {
    String queue = queue();
    var sender = sender(queue);
    var transactions =
        numbered(3).stream()
            .map(
                number -> {
                  var transaction = sender.createTransaction();
                  sender.sendMessage(text(number), transaction);
                  return transaction;
                })
            .toList();
    sender.commitTransaction(transactions.get(2));
    sender.rollbackTransaction(transactions.get(1));
    sender.commitTransaction(transactions.get(0));
    sender.commitTransaction(sender.createTransaction());
    assertThrows(RuntimeException.class, () -> sender.commitTransaction(transactions.get(0)));
    assertHolds(receiver(queue), "2", "0");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aSessionsMessageIsReplacedInOneTransaction(boolean commit) {
    String queue =
        queue(new CreateQueueOptions().setSessionRequired(true).setPartitioningEnabled(true));
    sendInSession(queue, "a", "old");
    var session = closing(sessions(queue).acceptSession("a"));
    var message = receiveOne(session);
    var transaction = session.createTransaction();
    session.complete(message, in(transaction));
    sender(queue).sendMessage(text("new").setSessionId("a"), transaction);
    finish(sender(queue), transaction, commit);
    assertHolds(session, commit ? "new" : "old");
  }

  @Test
  void aHundredLargeMessagesCommitAndOneMoreIsRefused() {
    String queue = queue();
    var sender = sender(queue);
    var quarter = texts(Collections.nCopies(25, "x".repeat(20_000)));
    Supplier<ServiceBusTransactionContext> full =
        () -> {
          var transaction = sender.createTransaction();
          numbered(4).forEach(each -> sender.sendMessages(quarter, transaction));
          return transaction;
        };
    var tooMany = full.get();
    sender.sendMessage(text("one more"), tooMany);
    assertRefused("more than 100 messages", sender, tooMany);
    assertHolds(receiver(queue));

    sender.commitTransaction(full.get());
    assertEquals(100, admin.getQueueRuntimeProperties(queue).getActiveMessageCount());
  }

  @Test
  void aRefusedSendLeavesNothingAndTheLinkUsable() {
    String queue = queue(new CreateQueueOptions().setSessionRequired(true));
    var sender = sender(queue);
    var transaction = sender.createTransaction();
    sender.sendMessage(text("good").setSessionId("a"), transaction);
    sender.sendMessage(text("no session"), transaction);
    assertRefused("SessionId was not set", sender, transaction);

    sender.sendMessage(text("after").setSessionId("a"));
    assertHolds(closing(sessions(queue).acceptSession("a")), "after");
  }

  @Test
  void aLockThatLapsesBeforeTheCommitFailsItAll() {
    String input = queue(new CreateQueueOptions().setLockDuration(Duration.ofSeconds(10)));
    String output = queue();
    send(input, "request");
    var watcher = receiver(input);
    bus = connect(shared.connectionString()).enableCrossEntityTransactions();
    var receiver = receiver(input);
    var message = receiveOne(receiver);
    var sender = sender(output);
    var transaction = receiver.createTransaction();
    receiver.complete(message, in(transaction));
    sender.sendMessage(text("lost"), transaction);
    assertEquals(1, receiveOne(watcher).getDeliveryCount());
    assertRefused("The lock is not valid", sender, transaction);

    sender.sendMessage(text("after"));
    assertHolds(watcher, "request");
    bus = connect(shared.connectionString());
    assertHolds(receiver(output), "after");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aSubscriptionsMessageIsAnsweredAcrossEntities(boolean commit) {
    String input = topic("s");
    String queue = queue();
    String topic = topic("s");
    send(input, "request");
    var outputs = List.of(receiver(queue), subscriber(topic, "s"));

    bus = connect(shared.connectionString()).enableCrossEntityTransactions();
    var receiver = subscriber(input, "s");
    var message = receiveOne(receiver);
    var senders = List.of(sender(queue), sender(topic));
    var transaction = receiver.createTransaction();
    receiver.complete(message, in(transaction));
    senders.forEach(sender -> sender.sendMessage(text("first"), transaction));
    outputs.forEach(output -> assertHolds(output));
    finish(senders.get(0), transaction, commit);
    assertEquals(commit ? 0 : 1, peekAll(receiver).size());

    // This takes the same way, so nothing of the first transaction can come after it.
    var marker = receiver.createTransaction();
    sender(input).sendMessage(text("via"), marker);
    senders.forEach(sender -> sender.sendMessage(text("second"), marker));
    receiver.commitTransaction(marker);
    var expected = commit ? List.of("first", "second") : List.of("second");
    outputs.forEach(output -> assertEquals(expected, bodies(receive(output, expected.size()))));
  }

  @Test
  void aMessageIsScheduledInAnotherEntity() {
    String via = queue();
    String target = queue();
    var receiver = receiver(target);
    bus = connect(shared.connectionString()).enableCrossEntityTransactions();
    var sender = sender(via);
    var transaction = sender.createTransaction();
    sender.sendMessage(text("now"), transaction);
    var later = OffsetDateTime.now().plusHours(1);
    sender(target).sendMessage(text("sent").setScheduledEnqueueTime(later), transaction);
    long number = sender(target).scheduleMessage(text("scheduled"), later, transaction);
    sender.commitTransaction(transaction);

    waitUntil(
        "the transfer",
        () -> admin.getQueueRuntimeProperties(target).getScheduledMessageCount() == 2);
    sender(target).cancelScheduledMessage(number);
    assertHolds(receiver, "sent");
  }

  @Test
  void settlementsInTwoEntitiesAreRefused() {
    var queues = List.of(queue(), queue());
    queues.forEach(queue -> send(queue, "a"));
    var receivers = queues.stream().map(this::receiver).toList();
    var sender = sender(queues.get(0));
    var transaction = sender.createTransaction();
    receivers.get(0).complete(receiveOne(receivers.get(0)), in(transaction));
    var other = receiveOne(receivers.get(1));
    assertFails("cannot span multiple", () -> receivers.get(1).complete(other, in(transaction)));
    assertRefused("cannot span multiple", sender, transaction);
    receivers.forEach(receiver -> assertHolds(receiver, "a"));
  }

  @Test
  void aPartitionedQueuesMessagesAreAnsweredInOtherPartitions() {
    var options = new CreateQueueOptions().setPartitioningEnabled(true);
    String input = queue(options);
    var output = receiver(queue(options));
    send(input, "request");
    bus = connect(shared.connectionString()).enableCrossEntityTransactions();
    var receiver = receiver(input);
    var message = receiveOne(receiver);
    var sender = sender(output.getEntityPath());
    var transaction = receiver.createTransaction();
    numbered(8).forEach(key -> sender.sendMessage(text(key).setPartitionKey(key), transaction));
    receiver.complete(message, in(transaction));
    receiver.commitTransaction(transaction);
    assertEquals(numbered(8), bodies(receive(output, 8)).stream().sorted().toList());
    assertHolds(receiver);
  }

  @Test
  void aTargetDeletedBeforeTheCommitLosesNothing() {
    String input = queue();
    String target = queue();
    send(input, "request");
    var stranded = receiver(input, SubQueue.TRANSFER_DEAD_LETTER_QUEUE);
    bus = connect(shared.connectionString()).enableCrossEntityTransactions();
    var receiver = receiver(input);
    var message = receiveOne(receiver);
    var transaction = receiver.createTransaction();
    receiver.complete(message, in(transaction));
    sender(target).sendMessage(text("answer"), transaction);
    admin.deleteQueue(target);
    receiver.commitTransaction(transaction);
    assertEquals(List.of("answer"), bodies(receive(stranded, 1)));
    assertHolds(receiver);
  }

  @ParameterizedTest
  @ValueSource(strings = {"full", "disabled"})
  void whatTheTargetRefusesGoesToTheTransferDeadLetterQueue(String cause) {
    String via = queue();
    String target = queue();
    if (cause.equals("full")) {
      admin.updateQueue(admin.getQueue(target).setMaxSizeInMegabytes(1));
      var filler = sender(target);
      assertFails(
          ServiceBusFailureReason.QUOTA_EXCEEDED,
          () -> numbered(3).forEach(each -> filler.sendMessage(text("x".repeat(600_000)))));
    } else {
      admin.updateQueue(admin.getQueue(target).setStatus(EntityStatus.SEND_DISABLED));
    }
    var stranded = receiver(via, SubQueue.TRANSFER_DEAD_LETTER_QUEUE);

    bus = connect(shared.connectionString()).enableCrossEntityTransactions();
    var sender = sender(via);
    var transaction = sender.createTransaction();
    sender.sendMessage(text("stays"), transaction);
    sender(target).sendMessage(text("x".repeat(600_000)).setSubject("moves"), transaction);
    sender.commitTransaction(transaction);

    var dead = receiveOne(stranded);
    assertEquals("moves", dead.getSubject());
    assertTrue(
        dead.getDeadLetterErrorDescription().contains(cause), dead::getDeadLetterErrorDescription);
    assertEquals(1, admin.getQueueRuntimeProperties(via).getTransferDeadLetterMessageCount());
    stranded.complete(dead);
    assertHolds(stranded);
  }
}
