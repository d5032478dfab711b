import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import java.time.Duration;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class SessionsTest extends Fixture {
  private final CreateQueueOptions options = new CreateQueueOptions().setSessionRequired(true);

  @Test
  void aNamedSessionIsExclusiveAndKeepsItsState() {
    String queue = queue(options);
    sendInSession(queue, "a", "1", "2");
    sendInSession(queue, "b", "other");
    var session = closing(sessions(queue).acceptSession("a"));
    var rival =
        closing(
            connect(shared.connectionString()).sessionReceiver().queueName(queue).buildClient());
    assertFails("locked by another receiver", () -> rival.acceptSession("a"));

    assertHolds(session, "1", "2");
    assertNull(session.getSessionState());
    session.setSessionState(new byte[] {0, -1});
    var first = session.renewSessionLock();
    waitUntil("a later deadline", () -> session.renewSessionLock().isAfter(first));
    session.complete(receiveOne(session));
    session.defer(receiveOne(session));
    session.complete(session.receiveDeferredMessage(2));
    sendInSession(queue, "a", "3");
    session.close();

    var sessions = sessions(queue);
    var next =
        Stream.generate(() -> closing(sessions.acceptNextSession()))
            .limit(2)
            .collect(Collectors.toMap(ServiceBusReceiverClient::getSessionId, each -> each));
    assertArrayEquals(new byte[] {0, -1}, next.get("a").getSessionState());
    assertHolds(next.get("a"), "3");
    assertHolds(next.get("b"), "other");
  }

  @Test
  void aLapsedSessionGoesToTheNextReceiver() {
    String queue = queue(options.setLockDuration(Duration.ofSeconds(10)));
    sendInSession(queue, "a", "1");
    receiveOne(closing(sessions(queue).acceptSession("a")));
    bus = connect(shared.connectionString());
    assertEquals(1, receiveOne(closing(sessions(queue).acceptNextSession())).getDeliveryCount());
  }

  @Test
  void sessionsAreRequiredOrRefused() {
    String queue = queue(options);
    assertFails("SessionId was not set", () -> send(queue, "a"));
    assertFails("requires sessions", () -> receiveOne(receiver(queue)));
    assertFails("has no sessions", () -> sessions(queue()).acceptSession("a"));
  }
}
