"""The SDK's ServiceBusAdministrationClient."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from azure.core.exceptions import (
    ClientAuthenticationError,
    HttpResponseError,
    ResourceExistsError,
    ResourceNotFoundError,
)
from azure.servicebus import ServiceBusMessage
from azure.servicebus.management import (
    AuthorizationRule,
    CorrelationRuleFilter,
    FalseRuleFilter,
    SqlRuleAction,
    SqlRuleFilter,
    TrueRuleFilter,
)

from cluster import wait_until
from messaging import receive, receive_one, send, take, texts

INFINITE_DAYS = 10675199

SHARED = {
    "default_message_time_to_live": (timedelta(days=14, milliseconds=500), timedelta(seconds=1)),
    "auto_delete_on_idle": (timedelta(minutes=10), timedelta(days=400)),
    "enable_batched_operations": (False, True),
    "user_metadata": ("café <b> & 🚌", "]]>"),
}
SENDABLE = {
    "max_size_in_megabytes": (2048, 81920),
    "max_message_size_in_kilobytes": (256, 512),
    "requires_duplicate_detection": (True, True),
    "duplicate_detection_history_time_window": (timedelta(seconds=20), timedelta(days=7)),
}
RECEIVABLE = {
    "lock_duration": (timedelta(seconds=5), timedelta(minutes=5)),
    "max_delivery_count": (1, 2**31 - 1),
    "dead_lettering_on_message_expiration": (True, False),
    "requires_session": (True, True),
}
# For each property, its value at creation and after an update.
PROPERTIES = {
    "queue": SHARED | SENDABLE | RECEIVABLE,
    "topic": SHARED | SENDABLE | {"support_ordering": (False, True)},
    "subscription": SHARED | RECEIVABLE | {"dead_lettering_on_filter_evaluation_exceptions": (False, True)},
}
VALUES = {
    "text": "a <&> b",
    "int": -5,
    "long": 2**40,
    "negative_long": -(2**40),
    "double": 0.1,
    "boolean": False,
    "time": datetime(2020, 7, 5, 11, 12, 13, tzinfo=UTC),
    "duration": timedelta(days=1, seconds=3),
}


def picked(properties, names):
    return {name: getattr(properties, name) for name in names}


@pytest.mark.parametrize("kind", PROPERTIES)
def test_every_property_round_trips_through_every_operation(admin, kind):
    create, get, update, delete = (getattr(admin, f"{verb}_{kind}") for verb in ["create", "get", "update", "delete"])
    admin.create_topic("a/parent")
    parent, name = (["a/parent"], "Mine") if kind == "subscription" else ([], "shop/Mine")
    first, second = ({key: pair[index] for key, pair in PROPERTIES[kind].items()} for index in range(2))

    made = create(*parent, name, **first)
    read = get(*parent, name)
    assert picked(made, first) == picked(read, first) == first
    assert (read.name, read.status, read.availability_status) == (name, "Active", "Available")
    with pytest.raises(ResourceExistsError):
        create(*parent, name.upper())

    update(*parent, read, status="Disabled", **second)
    [listed] = [each for each in getattr(admin, f"list_{kind}s")(*parent) if each.name == name]
    assert picked(get(*parent, name), second) == picked(listed, second) == second
    assert listed.status == "Disabled"

    delete(*parent, name)
    for operation in [lambda: get(*parent, name), lambda: delete(*parent, name), lambda: update(*parent, read)]:
        with pytest.raises(ResourceNotFoundError):
            operation()


def test_the_defaults_are_azures_and_survive_being_sent_back(admin, space):
    queue = admin.create_queue("q")
    assert (queue.lock_duration, queue.max_delivery_count) == (timedelta(minutes=1), 10)
    assert (queue.max_size_in_megabytes, queue.duplicate_detection_history_time_window) == (1024, timedelta(minutes=10))
    assert queue.default_message_time_to_live.days == queue.auto_delete_on_idle.days == INFINITE_DAYS
    assert (queue.forward_to, queue.user_metadata, queue.enable_partitioning) == (None, None, False)
    before = space.cli("queue", "show", "q")["settings"]
    admin.update_queue(queue)
    assert space.cli("queue", "show", "q")["settings"] == before
    assert admin.create_topic("t", enable_express=True).enable_express


def test_a_partitioned_entity_tells_the_size_of_all_sixteen(admin, space):
    topic = admin.create_topic("t", enable_partitioning=True, max_size_in_megabytes=2048)
    assert (topic.enable_partitioning, topic.max_size_in_megabytes, topic.support_ordering) == (True, 32768, False)
    admin.update_topic(topic, user_metadata="changed")
    assert admin.get_topic("t").max_size_in_megabytes == 32768
    admin.update_topic(topic, max_size_in_megabytes=5120)
    assert admin.get_topic("t").max_size_in_megabytes == 81920
    assert len(space.cli("topic", "show", "t")["partitions"]) == 16


def test_refusals_name_their_cause(admin, space, administer):
    queue = admin.create_queue("q")
    with pytest.raises(HttpResponseError, match=r"SubCode=40000\. LockDuration"):
        admin.create_queue("other", lock_duration=timedelta(minutes=6))
    with pytest.raises(HttpResponseError, match="cannot be changed"):
        admin.update_queue(queue, requires_session=True, max_delivery_count=3)
    with pytest.raises(HttpResponseError, match="cannot be combined"):
        admin.create_queue("other", requires_session=True, forward_to="q")
    with pytest.raises(ResourceNotFoundError):
        admin.create_subscription("q", "s")
    with pytest.raises(ResourceNotFoundError):
        admin.get_queue("$nservicebus-verification-queue")
    with pytest.raises(ClientAuthenticationError):
        administer(space.cli("key", "create", "k", "--rights", "send,listen")["connection_string"]).get_queue("q")
    assert [(each.name, each.max_delivery_count) for each in admin.list_queues()] == [("q", 10)]


def test_namespace_properties(admin, space):
    properties = admin.get_namespace_properties()
    assert (properties.name, properties.namespace_type) == (space.name, "Messaging")
    assert (properties.messaging_sku, properties.messaging_units) == ("Premium", 1)
    assert abs(datetime.now(UTC) - properties.created_at_utc) < timedelta(hours=1)


def test_lists_page_through_everything_in_order(admin):
    names = [f"e{number}" for number in range(5)]
    for name in reversed(names):
        admin.create_queue(f"q/{name}")
        admin.create_topic(name)
        admin.create_subscription("e4", name)
    for name in names:
        admin.create_rule("e4", "e4", name)
    for lister, parent, expected in [
        (admin.list_queues, [], [f"q/{name}" for name in names]),
        (admin.list_queues_runtime_properties, [], [f"q/{name}" for name in names]),
        (admin.list_topics, [], names),
        (admin.list_topics_runtime_properties, [], names),
        (admin.list_subscriptions, ["e4"], names),
        (admin.list_subscriptions_runtime_properties, ["e4"], names),
        (admin.list_rules, ["e4", "e4"], ["$Default", *names]),
    ]:
        pages = [[each.name for each in page] for page in lister(*parent, max_page_size=2).by_page()]
        assert pages == [expected[:2], expected[2:4], expected[4:]]
    assert list(admin.list_subscriptions("e0")) == []


def test_runtime_properties_count_what_was_acknowledged(admin, sdk):
    admin.create_queue("q")
    admin.create_topic("t")
    admin.create_subscription("t", "s")
    later = datetime.now(UTC) + timedelta(days=1)
    for sender in [sdk.get_queue_sender("q"), sdk.get_topic_sender("t")]:
        with sender:
            sender.send_messages([ServiceBusMessage(b"x" * 1000) for _ in range(4)])
            sender.schedule_messages([ServiceBusMessage("later") for _ in range(2)], later)
    for receiver in [sdk.get_queue_receiver("q"), sdk.get_subscription_receiver("t", "s")]:
        with receiver:
            receiver.dead_letter_message(receive_one(receiver))

    def settled(get, *names):
        return wait_until("a dead letter", lambda: (found := get(*names)).dead_letter_message_count and found)

    queue = settled(admin.get_queue_runtime_properties, "q")
    assert (queue.active_message_count, queue.scheduled_message_count, queue.total_message_count) == (3, 2, 6)
    assert (queue.transfer_message_count, queue.transfer_dead_letter_message_count) == (0, 0)
    assert queue.size_in_bytes > 4000
    assert queue.created_at_utc <= queue.accessed_at_utc
    assert [each.total_message_count for each in admin.list_queues_runtime_properties()] == [6]
    subscription = settled(admin.get_subscription_runtime_properties, "t", "s")
    assert (subscription.active_message_count, subscription.total_message_count) == (3, 4)
    topic = admin.get_topic_runtime_properties("t")
    assert (topic.subscription_count, topic.scheduled_message_count, topic.size_in_bytes > 4000) == (1, 2, True)


def test_every_kind_of_rule_round_trips(admin):
    admin.create_topic("t")
    admin.create_subscription("t", "s")
    assert isinstance(admin.get_rule("t", "s", "$Default").filter, TrueRuleFilter)
    assert isinstance(admin.create_rule("t", "s", "none", filter=FalseRuleFilter()).filter, FalseRuleFilter)

    fields = ["correlation_id", "message_id", "to", "reply_to", "label", "session_id", "reply_to_session_id"]
    given = {field: f"<{field}>" for field in [*fields, "content_type"]} | {"properties": VALUES}
    admin.create_rule("t", "s", "Correlation", filter=CorrelationRuleFilter(**given))
    rule = admin.get_rule("t", "s", "Correlation")
    assert (picked(rule.filter, given), rule.action) == (given, None)

    parameters = {f"@{name}": value for name, value in VALUES.items()}
    expression = " OR ".join(f"a <> {name}" for name in parameters)
    action = SqlRuleAction("SET b = @text", parameters={"@text": "'"})
    rule.filter, rule.action = SqlRuleFilter(expression, parameters), action
    admin.update_rule("t", "s", rule)
    [rule] = [each for each in admin.list_rules("t", "s") if each.name == "Correlation"]
    assert (rule.filter.sql_expression, rule.filter.parameters) == (expression, parameters)
    assert (rule.action.sql_expression, rule.action.parameters) == ("SET b = @text", {"@text": "'"})

    with pytest.raises(ResourceExistsError):
        admin.create_rule("t", "s", "correlation")
    admin.delete_rule("t", "s", "Correlation")
    with pytest.raises(ResourceNotFoundError):
        admin.update_rule("t", "s", rule)


def test_rules_and_forwarding_take_effect_when_the_call_returns(admin, sdk):
    admin.create_queue("in/box")
    admin.create_topic("t")
    subscription = admin.create_subscription("t", "s", forward_to="in/box", forward_dead_lettered_messages_to="in/box")
    assert subscription.forward_to == subscription.forward_dead_lettered_messages_to
    assert subscription.forward_to.startswith("sb://localhost:")
    admin.update_subscription("t", subscription, max_delivery_count=3)
    rule = admin.get_rule("t", "s", "$Default")
    rule.filter = CorrelationRuleFilter(properties={"n": 2})
    admin.update_rule("t", "s", rule)
    with sdk.get_topic_sender("t") as sender:
        sender.send_messages([ServiceBusMessage(str(n), application_properties={"n": n}) for n in [1, 2]])
        assert texts(take(sdk, "in/box", 1)) == ["2"]

        subscription.forward_to = None
        admin.update_subscription("t", subscription)
        sender.send_messages(ServiceBusMessage("stays", application_properties={"n": 2}))
    with sdk.get_subscription_receiver("t", "s") as receiver:
        assert texts(receive(receiver, 1)) == ["stays"]


def test_authorization_rules_round_trip_and_sign(admin, space, connect):
    key = base64.b64encode(bytes(range(32))).decode()
    given = AuthorizationRule(type="SharedAccessAuthorizationRule", rights=["Send"], key_name="app", primary_key=key)
    [rule] = admin.create_queue("q", authorization_rules=[given]).authorization_rules
    assert (rule.key_name, rule.rights, rule.primary_key) == ("app", ["Send"], key)
    assert len(base64.b64decode(rule.secondary_key)) == 32
    send(connect(space.cli("key", "show", "app", "--entity", "q")["connection_string"]), "q", "signed")

    admin.update_queue(admin.get_queue("q"), max_delivery_count=3)
    queue = admin.get_queue("q")
    assert [(each.primary_key, each.secondary_key) for each in queue.authorization_rules] == [(key, rule.secondary_key)]
    queue.authorization_rules = []
    admin.update_queue(queue)
    assert space.cli("key", "list", "--entity", "q") == {"keys": []}


def test_an_update_keeps_links_and_locks(admin, sdk):
    queue = admin.create_queue("q")
    with sdk.get_queue_sender("q") as sender, sdk.get_queue_receiver("q") as receiver:
        sender.send_messages(ServiceBusMessage("before"))
        held = receive_one(receiver)
        admin.update_queue(queue, lock_duration=timedelta(minutes=5), user_metadata="changed")
        assert receiver.renew_message_lock(held) > datetime.now(UTC) + timedelta(minutes=2)
        receiver.complete_message(held)
        sender.send_messages(ServiceBusMessage("after"))
        assert texts(receive(receiver, 1)) == ["after"]
    assert admin.get_queue_runtime_properties("q").total_message_count == 1
