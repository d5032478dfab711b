"""`raftbus topology export`, `diff` and `apply`."""

import copy
import json

import pytest

TOPOLOGY = {
    "format": 1,
    "queues": [
        {"name": "a/inbox", "settings": {"forward_to": "events"}},
        {"name": "orders", "settings": {"lock_duration_ms": 30000, "requires_session": True, "retry_delay_ms": 500}},
    ],
    "topics": [
        {
            "name": "events",
            "subscriptions": [
                {
                    "name": "eu",
                    "settings": {"forward_dead_letters_to": "a/inbox"},
                    "rules": [
                        {
                            "name": "big",
                            "filter": {
                                "type": "sql",
                                "expression": "n > @n",
                                "parameters": {"@n": {"type": "int", "value": "5"}},
                            },
                            "action": {"expression": "SET big = TRUE"},
                        },
                        {"name": "city", "filter": {"type": "correlation", "subject": "Zürich"}},
                    ],
                },
                {"name": "none", "rules": []},
            ],
        }
    ],
}


@pytest.fixture
def write(tmp_path):
    def write_file(content):
        path = tmp_path / "topology.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write_file


def changes(result):
    return [f"{change['action']} {change['kind']} {change['name']}" for change in result["changes"]]


def subscribed(*rules):
    return {"topics": [{"name": "t", "subscriptions": [{"name": "s", "rules": list(rules)}]}]}


def by_subject(count, length=1):
    return [{"name": f"r{n}", "filter": {"type": "correlation", "subject": "x" * length}} for n in range(count)]


def test_a_file_is_applied_and_nothing_is_deleted_unless_asked(space, write):
    assert space.cli("topology", "diff", write(TOPOLOGY))["count"] == 7
    assert space.cli("topology", "export") == {"format": 1, "queues": [], "topics": []}
    space.cli("topology", "apply", write(TOPOLOGY))
    assert space.cli("topology", "export") == TOPOLOGY

    as_saved = json.dumps(TOPOLOGY, indent=1, ensure_ascii=False).replace('"orders",', '"ORDERS", // ours')
    saved = write(b"\xef\xbb\xbf" + as_saved.replace("\n", "\r\n").encode())
    assert space.cli("topology", "diff", saved) == {"count": 0, "changes": []}

    edited = copy.deepcopy(TOPOLOGY)
    del (
        edited["queues"][0],
        edited["queues"][0]["settings"]["lock_duration_ms"],
        edited["topics"][0]["subscriptions"][1],
    )
    [eu] = edited["topics"][0]["subscriptions"]
    del eu["settings"], eu["rules"][1]
    eu["rules"][0]["filter"] = {"type": "true"}
    assert "lock_duration_ms: 30000 -> 60000" in space.run("topology", "diff", write(edited)).stdout
    assert changes(space.cli("topology", "apply", write(edited))) == [
        "update queue orders",
        "keep queue a/inbox",
        "update subscription events/eu",
        "update rule events/eu/big",
        "keep rule events/eu/city",
        "keep subscription events/none",
    ]
    assert len(space.cli("rule", "list", "events/eu")["rules"]) == 2
    assert "delete queue a/inbox" in space.refusal("topology", "apply", write(edited), "--prune")
    assert space.cli("topology", "apply", write(edited), "--prune", "--yes")["count"] == 3
    assert space.cli("topology", "export") == edited


def test_a_mistake_is_named_before_anything_changes(space, write):
    space.cli("queue", "create", "old")

    for mistake, cause in [
        ({"queues": [{"name": "q", "settings": {"lock_duration_ms": 1}}]}, "the queue 'q': lock-duration is 1 ms"),
        ({"queues": [{"name": "q", "setings": {}}]}, "the queue 'q': unknown key 'setings'"),
        ({"queues": [{"name": "q", "settings": {"forward_to": "gone"}}]}, "'forward_to' names 'gone'"),
        ({"queues": [{"name": "old", "settings": {"partitions": 2}}]}, "'partitions', which cannot change"),
        ({"queues": ["q"]}, "queue 2 must be an object with a 'name'"),
        ({"topics": [{"name": "FIRST"}]}, "an earlier one has the same name"),
        ({"topics": [{"name": "old"}]}, "one of the queues here has that name"),
        (subscribed({"name": "r", "filter": {"type": "sql", "expression": "n >"}}), "'s': the rule 'r': "),
        ({"queues": [{"name": "q", "settings": {"forward_to": "Q"}}]}, "cannot name the entity itself"),
        (subscribed(*by_subject(2001)), "'s': it would have 2001 rules"),
        (subscribed(*by_subject(1500, 128)), "'s': it would have 1500 rules"),
        ({"queues": [{"name": "q", "settings": {"forward_to": "firsts"}}]}, "did you mean 'first'?"),
        ({"queues": [{"name": "q", "settings": {"lock_duration": 1}}]}, "did you mean 'lock_duration_ms'?"),
        ({"format": 2}, '"format": 1'),
    ]:
        content = {"format": 1} | mistake | {"queues": [{"name": "first"}, *mistake.get("queues", [])]}
        assert cause in space.refusal("topology", "apply", write(content))
    assert "line 2, column 9" in space.refusal(
        "topology", "apply", write(b'{"format": 1, "queues": [],\n"queues": []}')
    )
    assert space.cli("topology", "export")["queues"] == [{"name": "old"}]


def test_the_most_rules_of_one_step_can_be_put_back_as_they_are_listed(space, write):
    space.cli("topology", "apply", write({"format": 1} | subscribed(*by_subject(2000, 32))))
    listed = write(space.cli("rule", "list", "t/s"))
    assert len(space.cli("rule", "replace", "t/s", "--file", listed, "--yes")["rules"]) == 2000
