"""The commands for topics, subscriptions, rules, quotas and keys."""

import re

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.exceptions import ServiceBusAuthenticationError, ServiceBusAuthorizationError

from messaging import receive, send, texts

SHARED = {
    "--time-to-live=1h": ("time_to_live_ms", 3600000),
    "--status=disabled": ("status", "disabled"),
    "--user-metadata=café <&>": ("user_metadata", "café <&>"),
    "--batched-operations=false": ("batched_operations", False),
    "--auto-delete-on-idle=2d": ("auto_delete_on_idle_ms", 172800000),
}
SENDABLE = {
    "--max-size-mb=2048": ("max_size_mb", 2048),
    "--max-message-size-kb=64": ("max_message_size_kb", 64),
    "--duplicate-detection": ("duplicate_detection", True),
    "--duplicate-window=30s": ("duplicate_window_ms", 30000),
    "--partitions=2": ("partitions", 2),
    "--support-ordering=false": ("support_ordering", False),
}
RECEIVABLE = {
    "--lock-duration=5s": ("lock_duration_ms", 5000),
    "--max-delivery-count=2": ("max_delivery_count", 2),
    "--dead-letter-expired=true": ("dead_letter_expired", True),
    "--requires-session": ("requires_session", True),
    "--forward-dead-letters-to=a/parent": ("forward_dead_letters_to", "a/parent"),
}


@pytest.mark.parametrize(
    ("kind", "parent", "flags"),
    [
        ("queue", [], SHARED | SENDABLE | RECEIVABLE),
        ("topic", [], SHARED | SENDABLE),
        ("subscription", ["a/parent"], SHARED | RECEIVABLE),
    ],
    ids=["queue", "topic", "subscription"],
)
def test_the_life_of_each_kind(space, kind, parent, flags):
    space.cli("topic", "create", "a/parent", "--partitions", 2)
    name = "/".join([*parent, "Mine"])
    assert space.run(kind, "create", *flags, name).stdout == f"Created the {kind} {name}.\n"
    assert "already exists" in space.refusal(kind, "create", name.upper())

    shown = space.cli(kind, "show", name)
    assert dict(flags.values()).items() <= shown["settings"].items()
    assert shown["counts"]["active"] == 0
    assert [(each["leader"] in each["replicas"], each["replicas"]) for each in shown["partitions"]] == [
        (True, [1, 2, 3])
    ] * 2
    assert re.search(r"^time-to-live +1h$", space.run(kind, "show", name).stdout, re.MULTILINE)
    assert re.search(r"^Mine +--.*--time-to-live=1h ", space.run(kind, "list", *parent).stdout, re.MULTILINE)

    changed = space.cli(kind, "update", name, "--time-to-live", "forever", "--user-metadata=")["settings"]
    assert changed == shown["settings"] | {"time_to_live_ms": None, "user_metadata": ""}
    fixed = "--duplicate-detection" if kind == "topic" else "--requires-session"
    assert "cannot be changed" in space.refusal(kind, "update", name, f"{fixed}=false", "--status=active")
    assert space.cli(kind, "list", *parent)[f"{kind}s"][-1]["settings"] == changed

    assert "pass --yes" in space.refusal(kind, "delete", name)
    assert space.run(kind, "delete", name, "--yes").stdout == f"Deleted the {kind} {name}.\n"
    assert f"there is no {kind} 'Mine'" in space.refusal(kind, "show", name)


def test_partitioned_means_sixteen(space):
    space.cli("queue", "create", "wide", "--partitioned")
    assert len(space.cli("queue", "show", "wide")["partitions"]) == 16


def test_a_command_touches_only_its_own_kind(space):
    space.cli("queue", "create", "q")
    assert "there is no topic 'q'" in space.refusal("topic", "delete", "q", "--yes")
    assert "there is no topic 'q'" in space.refusal("subscription", "create", "q/s")
    assert "not of the form TOPIC/NAME" in space.refusal("subscription", "show", "q")
    assert "not of the form TOPIC/SUBSCRIPTION/NAME" in space.refusal("rule", "delete", "q/s", "--yes")
    assert space.cli("topic", "list") == {"topics": []}
    assert space.cli("queue", "show", "q")["name"] == "q"


def test_rules_made_with_flags_choose_and_change_messages(space, connect):
    space.cli("topic", "create", "shop/events")
    space.cli("subscription", "create", "shop/events/s", "--match-none")
    big = ["--sql", "total > @least", "--parameter", "@least:int=100", "--action", "SET size = @size"]
    made = space.cli("rule", "create", "shop/events/s/big", *big, "--action-parameter", "@size=a=b")
    assert made["filter"]["parameters"] == {"@least": {"type": "int", "value": "100"}}
    urgent = ["--subject", "order", "--property", "urgent:boolean=true", "--property", "x:y:string=1"]
    space.cli("rule", "create", "shop/events/s/urgent", *urgent)

    shown = space.cli("rule", "show", "shop/events/s/URGENT")
    assert shown["filter"] == {"type": "correlation", "subject": "order", "properties": {"urgent": True, "x:y": "1"}}
    assert shown["partitions"][0]["replicas"] == [1, 2, 3]
    listed = space.run("rule", "list", "shop/events/s").stdout
    assert re.search(r'^\$Default +--match-none\nbig +--sql "total > @least" --parameter', listed, re.MULTILINE)

    client = connect(space.connection_string)
    with client.get_topic_sender("shop/events") as sender:
        sender.send_messages(ServiceBusMessage("small", application_properties={"total": 5}))
        sender.send_messages(ServiceBusMessage("big", application_properties={"total": 500}))
        marks = {"total": 5, "urgent": True, "x:y": "1"}
        sender.send_messages(ServiceBusMessage("urgent", subject="order", application_properties=marks))
    assert space.cli("subscription", "show", "shop/events/s")["counts"]["active"] == 2
    assert space.cli("topic", "show", "shop/events")["counts"]["subscriptions"] == 1
    with client.get_subscription_receiver("shop/events", "s") as receiver:
        messages = receive(receiver, 2)
    assert texts(messages) == ["big", "urgent"]
    assert messages[0].application_properties[b"size"] == b"a=b"

    space.cli("rule", "delete", "shop/events/s/$Default", "--yes")
    assert [rule["name"] for rule in space.cli("rule", "list", "shop/events/s")["rules"]] == ["big", "urgent"]


def test_a_bad_rule_is_refused_with_its_cause(space):
    space.cli("topic", "create", "t")
    space.cli("subscription", "create", "t/s")
    for flags, cause in [
        (["--sql", "a = 1", "--subject", "x"], "a rule has one filter"),
        (["--sql", "a = 1", "--sql", "b = 1"], "--sql is given twice"),
        (["--sql", "a = = 1"], "pars"),
        (["--parameter", "@a=1"], "--parameter needs --sql"),
        (["--property", "a"], "'a' is not NAME=VALUE"),
        (["--property", "a=1", "--property", "a:int=1"], "'a' is given twice"),
        (["--property", "a:itn=1"], "'itn' is not a type"),
        (["--property", "a:int=1.5"], "'1.5' is not a valid int"),
        (["--subject", "", "--to", "x"], "'subject' is empty"),
    ]:
        assert cause in space.refusal("rule", "create", "t/s/r", *flags)
    assert [rule["name"] for rule in space.cli("rule", "list", "t/s")["rules"]] == ["$Default"]


def test_quotas_can_be_lowered_and_raised(space):
    before = space.cli("namespace", "show", space.name)
    lowered = space.cli("namespace", "update", space.name, "--max-entities", 1)
    assert (lowered["quotas"], lowered["keys"]) == (before["quotas"] | {"max_entities": 1}, before["keys"])
    assert re.search(r"^max-entities +1$", space.run("namespace", "show", space.name).stdout, re.MULTILINE)
    space.cli("queue", "create", "first")
    assert "max-entities" in space.refusal("topic", "create", "second")
    assert "max-entity-size-mb" in space.refusal("queue", "update", "first", "--max-size-mb", 100000)

    space.cli("namespace", "update", space.name, "--max-entities", 2, "--max-entity-size-mb", 100000)
    space.cli("topic", "create", "second")
    space.cli("queue", "update", "first", "--max-size-mb", 100000)
    assert space.cli("namespace", "show", "default")["quotas"] == before["quotas"]


@pytest.mark.parametrize("owner", [[], ["--entity", "a/q"]], ids=["namespace", "queue"])
def test_rotating_one_key_shuts_out_only_its_holders(space, connect, owner):
    def works(connection_string):
        try:
            send(connect(connection_string), "a/q", "hello")
        except (ServiceBusAuthenticationError, ServiceBusAuthorizationError):
            return False
        return True

    space.cli("queue", "create", "a/q", "--lock-duration", "5s")
    made = space.cli("key", "create", "app", "--rights", "Send, listen", *owner)
    assert made["rights"] == ["send", "listen"]
    assert ("EntityPath=a/q" in made["connection_string"]) == bool(owner)
    assert "already exists" in space.refusal("key", "create", "APP", "--rights", "send", *owner)
    listed = space.run("key", "list", *owner).stdout
    assert re.search(r"^app +send, listen$", listed, re.MULTILINE)
    assert made["primary_key"] not in listed
    old = [made["connection_string"], made["secondary_connection_string"]]

    primary = space.run("key", "rotate", "app", *owner).stdout.strip()
    assert [works(each) for each in [*old, primary]] == [False, True, True]
    secondary = space.run("key", "rotate", "app", "--secondary", *owner).stdout.strip()
    assert [works(each) for each in [old[1], primary, secondary]] == [False, True, True]
    assert re.findall(r"Endpoint=\S+", space.run("key", "show", "app", *owner).stdout) == [primary, secondary]

    space.cli("key", "delete", "app", "--yes", *owner)
    assert [works(each) for each in [primary, space.connection_string]] == [False, True]
    assert "there is no key 'app'" in space.refusal("key", "rotate", "app", *owner)
    assert space.cli("queue", "show", "a/q")["settings"]["lock_duration_ms"] == 5000


def test_bad_keys_are_refused(space):
    assert "'write' is not a right" in space.refusal("key", "create", "k", "--rights", "write")
    assert "needs a right" in space.refusal("key", "create", "k", "--rights", "")
    assert "a key's name" in space.refusal("key", "create", "a;b", "--rights", "send")
    assert "no queue or topic 'q'" in space.refusal("key", "create", "k", "--rights", "send", "--entity", "q")
    for number in range(11):
        assert len(space.cli("key", "create", f"k{number}", "--rights", "manage")["rights"]) == 3
    assert "at most 12" in space.refusal("key", "create", "k", "--rights", "send")
