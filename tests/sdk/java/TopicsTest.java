import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.administration.models.CorrelationRuleFilter;
import com.azure.messaging.servicebus.administration.models.CreateRuleOptions;
import com.azure.messaging.servicebus.administration.models.FalseRuleFilter;
import com.azure.messaging.servicebus.administration.models.RuleProperties;
import com.azure.messaging.servicebus.administration.models.SqlRuleAction;
import com.azure.messaging.servicebus.administration.models.SqlRuleFilter;
import com.azure.messaging.servicebus.administration.models.TrueRuleFilter;
import com.azure.messaging.servicebus.models.SubQueue;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class TopicsTest extends Fixture {
  @Test
  void rulesAreManagedOverAmqp() {
    String topic = topic("all", "some");
    var rules = closing(bus.ruleManager().topicName(topic).subscriptionName("some").buildClient());
    assertInstanceOf(TrueRuleFilter.class, rules.listRules().iterator().next().getFilter());
    rules.deleteRule("$Default");
    assertEquals(0, rules.listRules().stream().count());

    var red = new CorrelationRuleFilter().setLabel("red");
    red.getProperties().put("size", 1);
    rules.createRule("red", new CreateRuleOptions(red));
    rules.createRule(
        "large",
        new CreateRuleOptions(new SqlRuleFilter("size > 5"))
            .setAction(new SqlRuleAction("SET size = size * 2")));
    rules.createRule("never", new CreateRuleOptions(new FalseRuleFilter()));
    assertFails(
        ServiceBusFailureReason.MESSAGING_ENTITY_ALREADY_EXISTS,
        () -> rules.createRule("red", new CreateRuleOptions(red)));
    assertFails(
        "error parsing the SQL expression",
        () -> rules.createRule("bad", new CreateRuleOptions(new SqlRuleFilter("size >"))));

    var listed =
        rules.listRules().stream().collect(Collectors.toMap(RuleProperties::getName, rule -> rule));
    assertEquals(Set.of("red", "large", "never"), listed.keySet());
    var listedRed = (CorrelationRuleFilter) listed.get("red").getFilter();
    assertEquals("red", listedRed.getLabel());
    assertEquals(Map.of("size", "1"), listedRed.getProperties());
    assertEquals(new SqlRuleFilter("size > 5"), listed.get("large").getFilter());
    assertEquals(
        "SET size = size * 2",
        ((SqlRuleAction) listed.get("large").getAction()).getSqlExpression());

    var sender = closing(bus.sender().topicName(topic).buildClient());
    for (int size : new int[] {1, 2, 9}) {
      var message = text("" + size).setSubject("red");
      message.getApplicationProperties().put("size", size);
      sender.sendMessage(message);
    }
    assertHolds(subscriber(topic, "all"), "1", "2", "9");
    var subscriber = subscriber(topic, "some");
    var selected = receive(subscriber, 2);
    assertEquals(List.of("1", "9"), bodies(selected));
    assertEquals(18, ((Number) selected.get(1).getApplicationProperties().get("size")).intValue());
    subscriber.complete(selected.get(0));
    subscriber.deadLetter(selected.get(1));
    assertHolds(subscriber);
    assertHolds(
        closing(
            manual()
                .topicName(topic)
                .subscriptionName("some")
                .subQueue(SubQueue.DEAD_LETTER_QUEUE)
                .buildClient()),
        "9");
  }
}
