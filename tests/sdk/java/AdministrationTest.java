import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.core.exception.ResourceExistsException;
import com.azure.core.exception.ResourceNotFoundException;
import com.azure.messaging.servicebus.administration.models.AccessRights;
import com.azure.messaging.servicebus.administration.models.CorrelationRuleFilter;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import com.azure.messaging.servicebus.administration.models.CreateRuleOptions;
import com.azure.messaging.servicebus.administration.models.QueueProperties;
import com.azure.messaging.servicebus.administration.models.SharedAccessAuthorizationRule;
import com.azure.messaging.servicebus.administration.models.SqlRuleAction;
import com.azure.messaging.servicebus.administration.models.SqlRuleFilter;
import com.azure.messaging.servicebus.administration.models.SubscriptionProperties;
import com.azure.messaging.servicebus.administration.models.TopicProperties;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import org.junit.jupiter.api.Test;

class AdministrationTest extends Fixture {
  private static final String AWKWARD_TEXT = "<a href=\"x\">&amp; é</a>";

  @Test
  void theLifeOfAQueue() {
    var key = new SharedAccessAuthorizationRule("writer", List.of(AccessRights.SEND));
    var options =
        new CreateQueueOptions()
            .setLockDuration(Duration.ofSeconds(45))
            .setMaxSizeInMegabytes(2048)
            .setUserMetadata(AWKWARD_TEXT);
    options.getAuthorizationRules().add(key);
    String name = queue(options);
    assertThrows(ResourceExistsException.class, () -> admin.createQueue(name));

    admin.updateQueue(admin.getQueue(name).setMaxDeliveryCount(4));
    var queue = admin.getQueue(name);
    assertEquals(4, queue.getMaxDeliveryCount());
    assertEquals(Duration.ofSeconds(45), queue.getLockDuration());
    assertEquals(2048, queue.getMaxSizeInMegabytes());
    assertEquals(AWKWARD_TEXT, queue.getUserMetadata());
    assertEquals(key.getPrimaryKey(), queue.getAuthorizationRules().get(0).getPrimaryKey());
    assertFails(
        "lock-duration", () -> admin.updateQueue(queue.setLockDuration(Duration.ofHours(1))));

    admin.deleteQueue(name);
    assertFalse(admin.getQueueExists(name));
    assertThrows(ResourceNotFoundException.class, () -> admin.getQueue(name));
    assertThrows(ResourceNotFoundException.class, () -> admin.deleteQueue(name));
  }

  @Test
  void theLifeOfATopicAndASubscription() {
    String topic = topic("s");
    String target = queue();
    admin.updateTopic(admin.getTopic(topic).setDefaultMessageTimeToLive(Duration.ofDays(2)));
    assertEquals(Duration.ofDays(2), admin.getTopic(topic).getDefaultMessageTimeToLive());
    admin.updateSubscription(admin.getSubscription(topic, "s").setForwardTo(target));
    assertTrue(admin.getSubscription(topic, "s").getForwardTo().endsWith("/" + target));
    assertThrows(ResourceExistsException.class, () -> admin.createSubscription(topic, "s"));

    admin.deleteSubscription(topic, "s");
    assertFalse(admin.getSubscriptionExists(topic, "s"));
    admin.deleteTopic(topic);
    assertFalse(admin.getTopicExists(topic));
  }

  @Test
  void theLifeOfARule() {
    String topic = topic("s");
    var filter = new SqlRuleFilter("a < @limit AND b <> '&'");
    filter.getParameters().put("@limit", 7);
    admin.createRule(
        topic, "r", "s", new CreateRuleOptions(filter).setAction(new SqlRuleAction("SET c = 1")));
    var rule = admin.getRule(topic, "s", "r");
    assertEquals(filter.getSqlExpression(), ((SqlRuleFilter) rule.getFilter()).getSqlExpression());
    assertEquals("7", ((SqlRuleFilter) rule.getFilter()).getParameters().get("@limit").toString());
    assertEquals("SET c = 1", ((SqlRuleAction) rule.getAction()).getSqlExpression());

    admin.updateRule(topic, "s", rule.setFilter(new CorrelationRuleFilter(AWKWARD_TEXT)));
    admin.deleteRule(topic, "s", "$Default");
    var rules = admin.listRules(topic, "s").stream().toList();
    assertEquals(1, rules.size());
    assertEquals(
        AWKWARD_TEXT, ((CorrelationRuleFilter) rules.get(0).getFilter()).getCorrelationId());
  }

  @Test
  void runtimeProperties() {
    String queue = queue();
    String topic = topic("s");
    for (String entity : List.of(queue, topic)) {
      send(entity, "a", "b", "c");
      sender(entity).scheduleMessage(text("later"), OffsetDateTime.now().plusHours(1));
    }
    for (var receiver : List.of(receiver(queue), subscriber(topic, "s"))) {
      receiver.deadLetter(receiveOne(receiver));
    }

    var ofQueue = admin.getQueueRuntimeProperties(queue);
    assertEquals(
        List.of(2, 1, 1),
        List.of(
            ofQueue.getActiveMessageCount(),
            ofQueue.getDeadLetterMessageCount(),
            ofQueue.getScheduledMessageCount()));
    assertTrue(ofQueue.getSizeInBytes() > 0);
    var ofTopic = admin.getTopicRuntimeProperties(topic);
    assertEquals(
        List.of(1, 1), List.of(ofTopic.getSubscriptionCount(), ofTopic.getScheduledMessageCount()));
    var ofSubscription = admin.getSubscriptionRuntimeProperties(topic, "s");
    assertEquals(
        List.of(2, 1),
        List.of(
            ofSubscription.getActiveMessageCount(), ofSubscription.getDeadLetterMessageCount()));
  }

  /** The SDK's pages hold 100. */
  @Test
  void aNamespaceIsListedInPages() {
    String namespace = unique("space");
    use(shared.call("cli", "namespace", "create", namespace).get("connection_string").asText());
    assertEquals(namespace, admin.getNamespaceProperties().getName());
    String queue = queue();
    var subscriptions = numbered(101).stream().sorted().toList();
    String topic = topic(subscriptions.toArray(String[]::new));

    assertEquals(
        List.of(queue), admin.listQueues().stream().map(QueueProperties::getName).toList());
    assertEquals(
        List.of(topic), admin.listTopics().stream().map(TopicProperties::getName).toList());
    assertEquals(
        subscriptions,
        admin.listSubscriptions(topic).stream()
            .map(SubscriptionProperties::getSubscriptionName)
            .toList());
  }
}
