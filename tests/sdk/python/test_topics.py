"""Topics, with the values that only this SDK can send, and the parameters that only administration can set."""

import uuid
from datetime import timedelta

from azure.servicebus import ServiceBusMessage
from azure.servicebus.management import CorrelationRuleFilter, SqlRuleAction, SqlRuleFilter

from messaging import from_now, peek_all, receive, receiver_of, take, texts


def publish(admin, sdk, rules, *messages):
    """To a new topic whose one subscription has these rules, each a filter and an action. Returns the subscription."""
    admin.create_topic("t")
    admin.create_subscription("t", "s")
    admin.delete_rule("t", "s", "$Default")
    for name, (rule_filter, action) in rules.items():
        admin.create_rule("t", "s", name, filter=rule_filter, action=action)
    with sdk.get_topic_sender("t") as sender:
        sender.send_messages(list(messages))
    return "t", "s"


def having(body, **properties):
    return ServiceBusMessage(body, application_properties=properties)


def test_a_subscription_is_settled_like_a_queue(admin, sdk):
    source = publish(admin, sdk, {"all": (SqlRuleFilter("1=1"), None)}, *map(ServiceBusMessage, "abcd"))
    with receiver_of(sdk, source) as receiver:
        completed, abandoned, deferred, dead = receive(receiver, 4)
        receiver.renew_message_lock(completed)
        receiver.complete_message(completed)
        receiver.abandon_message(abandoned)
        receiver.defer_message(deferred)
        receiver.dead_letter_message(dead, reason="why")
        assert [(str(message), message.delivery_count) for message in receive(receiver, 1)] == [("b", 1)]
        assert texts(receiver.receive_deferred_messages(deferred.sequence_number)) == ["c"]
    assert take(sdk, source, 1, sub_queue="deadletter")[0].dead_letter_reason == "why"
    assert texts(peek_all(sdk, source)) == ["b", "c"]


def test_parameters_keep_their_types(admin, sdk):
    parameters = {"@text": "a", "@whole": 2**30, "@real": 0.5, "@flag": True, "@time": from_now(days=-1)}
    condition = "text = @text AND whole = @whole AND real < @real AND flag = @flag AND sys.EnqueuedTimeUtc > @time"
    action = SqlRuleAction(
        "SET sys.TimeToLive = @life; SET whole = whole + @step", {"@life": timedelta(hours=2), "@step": 1}
    )
    hit = {"text": "a", "whole": 2**30, "real": 0.25, "flag": True}
    misses = [{"text": "b"}, {"whole": 1}, {"real": 0.5}, {"flag": False}]
    messages = [*(having("miss", **hit | miss) for miss in misses), having("hit", **hit)]
    source = publish(admin, sdk, {"r": (SqlRuleFilter(condition, parameters), action)}, *messages)

    [copy] = peek_all(sdk, source)
    assert (str(copy), copy.time_to_live, copy.application_properties[b"whole"]) == (
        "hit",
        timedelta(hours=2),
        2**30 + 1,
    )
    assert peek_all(sdk, source, sub_queue="deadletter") == []


def test_a_guid_is_compared_with_text_and_made_anew(admin, sdk):
    known = uuid.uuid4()
    rule = (SqlRuleFilter(f"id = '{known}'"), SqlRuleAction("SET fresh = newid()"))
    messages = [having("hit", id=known), having("miss", id=uuid.uuid4()), having("hit", id=known)]
    copies = peek_all(sdk, publish(admin, sdk, {"r": rule}, *messages))
    assert texts(copies) == ["hit", "hit"]
    first, second = (copy.application_properties[b"fresh"] for copy in copies)
    assert isinstance(first, uuid.UUID)
    assert first != second


def test_a_correlation_filter_matches_this_sdks_fields(admin, sdk):
    fields = {"correlation_id": "c", "message_id": "m", "to": "t", "reply_to": "r", "content_type": "a/b"}
    rule = (CorrelationRuleFilter(**fields, label="s", properties={"n": 7, "text": "é"}), None)
    messages = [
        ServiceBusMessage(str(n), **fields, subject="s", application_properties={"n": n, "text": "é"}) for n in (6, 7)
    ]
    assert texts(peek_all(sdk, publish(admin, sdk, {"r": rule}, *messages))) == ["7"]


def test_a_failed_filter_dead_letters_its_copy(admin, sdk):
    source = publish(admin, sdk, {"r": (SqlRuleFilter("10 / n = 5"), None)}, having("zero", n=0), having("two", n=2))
    assert texts(peek_all(sdk, source)) == ["two"]
    [dead] = take(sdk, source, 1, sub_queue="deadletter")
    assert (str(dead), dead.dead_letter_reason) == ("zero", "FilterException")
    assert dead.dead_letter_error_description == "Attempted to divide by zero."
