"""Every kind of state is replicated: each is built, the cluster is broken, and then each is used."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusMessage
from azure.servicebus.exceptions import MessagingEntityDisabledError, SessionCannotBeLockedError

from cluster import wait_until
from messaging import (
    Consumer,
    Producer,
    from_now,
    numbered,
    peek_all,
    receive,
    receive_one,
    receiver_of,
    send,
    take,
    texts,
)


def create_entities(cluster):
    cluster.create_queue("target", partitions=2)
    cluster.create_queue("source", forward_to="target")
    cluster.create_queue("plain", duplicate_detection=True, dead_letter_expired=True, lock_duration="5m")
    cluster.create_queue("sessions", requires_session=True)
    cluster.create_queue("timers", dead_letter_expired=True)
    cluster.create_topic("topic")
    cluster.wait_healthy()


# Each of these builds its state, yields, and checks it with the client that it is then given.


def messages_in_every_state(cluster, client):
    send(client, "plain", ServiceBusMessage("expired", time_to_live=timedelta(seconds=1)))
    wait_until("the expiry", lambda: peek_all(client, "plain", sub_queue="deadletter"))
    send(client, "plain", *(ServiceBusMessage(body, message_id=body) for body in ["seen", "deferred", "locked"]))
    with receiver_of(client, "plain") as receiver:
        seen, deferred, _ = receive(receiver, 3)
        receiver.complete_message(seen)
        receiver.defer_message(deferred)
        receiver.peek_messages()  # This SDK does not wait for a settlement, but does for what follows it.
    send(client, "plain", ServiceBusMessage("mortal", time_to_live=timedelta(days=1)))
    with client.get_queue_sender("plain") as sender:
        scheduled = sender.schedule_messages(ServiceBusMessage("scheduled", message_id="scheduled"), from_now(days=1))

    client = yield
    with client.get_queue_sender("plain") as sender:
        sender.send_messages([ServiceBusMessage("repeat", message_id="seen"), ServiceBusMessage("new")])
        assert sender.schedule_messages(ServiceBusMessage("", message_id="scheduled"), from_now(days=1)) == scheduled
        sender.cancel_scheduled_messages(scheduled)
    mortal, new = take(client, "plain", 2)
    assert (str(mortal), mortal.time_to_live) == ("mortal", timedelta(days=1))
    assert (str(new), new.sequence_number) == ("new", scheduled[0] + 1)
    with receiver_of(client, "plain") as receiver:
        receiver.complete_message(*receiver.receive_deferred_messages(deferred.sequence_number))
    assert texts(peek_all(client, "plain")) == ["locked"]
    assert take(client, "plain", 1, sub_queue="deadletter")[0].dead_letter_reason == "TTLExpiredException"


def sessions(cluster, client):
    send(client, "sessions", *(ServiceBusMessage(body, session_id="a") for body in numbered(3)))
    with receiver_of(client, "sessions", session_id="a") as receiver:
        receiver.abandon_message(receive_one(receiver))
        receiver.session.set_state(b"state")

    client = yield
    with receiver_of(client, "sessions", session_id=NEXT_AVAILABLE_SESSION) as receiver:
        assert receiver.session.get_state() == b"state"
        messages = receive(receiver, 3)
    assert (texts(messages), [message.delivery_count for message in messages]) == (numbered(3), [1, 0, 0])


def rules_and_copies(cluster, client):
    cluster.create_subscription("topic", "sql", sql="n > 0", action="SET n = n * 10")
    cluster.create_subscription("topic", "correlation", subject="wanted")
    messages = [ServiceBusMessage("", application_properties={"n": 1}), ServiceBusMessage("hit", subject="wanted")]
    send(client, "topic", *messages)

    client = yield
    send(client, "topic", *messages)
    assert [copy.application_properties[b"n"] for copy in peek_all(client, ("topic", "sql"))] == [10, 10]
    assert texts(peek_all(client, ("topic", "correlation"))) == ["hit", "hit"]


def forwarding_and_status(cluster, client):
    send(client, "source", *numbered(4, "moved"))
    wait_until("the forwarding", lambda: len(peek_all(client, "target")) == 4)
    cluster.update("queue", "source", status="receive-disabled")
    send(client, "source", *numbered(4, "held"))
    cluster.update("queue", "source", status="disabled")

    client = yield
    with pytest.raises(MessagingEntityDisabledError):
        send(client, "source", "refused")
    cluster.update("queue", "source", status="active")
    assert sorted(texts(take(client, "target", 8))) == [*numbered(4, "held"), *numbered(4, "moved")]
    wait_until("an empty source", lambda: cluster.counts("source")["size_bytes"] == 0)
    assert peek_all(client, "target") == []


def timers(cluster, client):
    send(client, "timers", ServiceBusMessage("expires", time_to_live=timedelta(seconds=8)))
    send(client, "timers", ServiceBusMessage("comes", scheduled_enqueue_time_utc=from_now(seconds=8)))

    client = yield
    assert texts(take(client, "timers", 1, sub_queue="deadletter")) == ["expires"]
    assert texts(take(client, "timers", 1)) == ["comes"]


def finish(story, client):
    with pytest.raises(StopIteration):
        story.send(client)


def kill_leaders(cluster):
    """Each node in turn, so that every group loses its leader. The last stays dead."""
    for node in cluster.nodes:
        cluster.restart_killed()
        node.kill()


def refill_by_snapshots(cluster):
    """Each node in turn, so that whichever leads has had all its state from a snapshot."""
    # No group may still have the start of its log.
    for name in ["target", "source", "plain", "sessions", "timers"]:
        cluster.update("queue", name, user_metadata="\N{SNOWMAN}" * 1000)
    cluster.update("topic", "topic", user_metadata="\N{SNOWMAN}" * 1000)
    groups = cluster.cli("cluster", "status")["groups"]
    for node in cluster.nodes:
        node.wipe()
        cluster.restart_killed()
        assert len(set(re.findall(r"group (\d+) installed a snapshot", node.log()))) == groups


def cut_the_power(cluster):
    cluster.kill_all()
    cluster.restart_killed()


@pytest.mark.parametrize("fault", [kill_leaders, refill_by_snapshots, cut_the_power])
def test_every_kind_of_state_survives(start_cluster, connect, fault):
    cluster = start_cluster(log_retained_kb=1)
    create_entities(cluster)
    kinds = [messages_in_every_state, sessions, rules_and_copies, forwarding_and_status]
    stories = [kind(cluster, connect(cluster)) for kind in kinds]
    # This SDK spends most of its time asleep, opening and closing links.
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(next, stories))
        stories.append(timers(cluster, connect(cluster)))  # last, so that they still run when the fault comes
        next(stories[-1])

        fault(cluster)

        survivor = cluster.others()[0]
        list(threads.map(finish, stories, [connect(survivor) for _ in stories]))


@pytest.mark.threads
def test_a_chain_of_forwards_loses_and_repeats_nothing_while_nodes_die(fresh_cluster, connect):
    cluster = fresh_cluster
    target = cluster.create_queue()
    topic = cluster.create_topic()
    cluster.create_subscription(topic, "s", forward_to=target)
    source = cluster.create_queue(forward_to=topic)
    for victim in cluster.nodes:
        cluster.restart_killed()
        node = cluster.others(victim)[0]
        with Consumer(connect(node), target, "receiveanddelete") as consumer:
            with Producer(connect(node), source) as producer:
                producer.advance()
                victim.kill()
                producer.advance()
            consumer.reach(len(producer.done))
        assert texts(consumer.done) == producer.done
    assert peek_all(connect(node), target) == []


def test_a_session_stays_held_when_its_leader_dies(fresh_cluster, connect):
    queue = fresh_cluster.create_queue(requires_session=True, lock_duration="5m")
    leader = fresh_cluster.leader(queue)
    client, rival = map(connect, fresh_cluster.others(leader))
    send(client, queue, *(ServiceBusMessage(body, session_id="a") for body in "01"))
    with receiver_of(client, queue, session_id="a") as receiver:
        first = receive_one(receiver)
        leader.kill()
        with pytest.raises(SessionCannotBeLockedError):
            take(rival, queue, 1, session_id="a")
        receiver.session.renew_lock()
        receiver.complete_message(first)
        assert str(receive_one(receiver)) == "1"
        assert texts(receiver.peek_messages(5, sequence_number=1)) == ["1"]


def test_keyless_messages_go_round_a_partition_that_is_down(start_cluster, connect):
    cluster = start_cluster(nodes=5)
    queue = cluster.create_queue(partitions=5)
    cluster.wait_healthy()
    replicas = [set(partition["replicas"]) for partition in cluster.cli("queue", "show", queue)["partitions"]]
    victims = set(sorted(replicas[0])[:2])
    alive = {index for index, nodes in enumerate(replicas) if not victims <= nodes}
    for node in cluster.nodes:
        if node.id in victims:
            node.kill()
    wait_until(
        "the loss to be noticed",
        lambda: victims == {node["id"] for node in cluster.cli("cluster", "status")["nodes"] if not node["reachable"]},
    )

    client = connect(cluster.others()[0])
    send(client, queue, *numbered(20))
    messages = take(client, queue, 20)
    assert sorted(texts(messages)) == sorted(numbered(20))
    assert {message.sequence_number >> 48 for message in messages} <= alive
