"""What a cluster survives. Clients do not retry, so any error that reaches one fails the test."""

import random

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.exceptions import OperationTimeoutError

from cluster import wait_until
from messaging import (
    Consumer,
    Producer,
    assert_nothing_comes,
    await_counts,
    numbered,
    receive,
    receive_one,
    send,
    take,
    take_all,
    texts,
)


def assert_exactly_once_in_order(consumer, *producers):
    bodies = texts(consumer.done)
    for producer in producers:
        assert [body for body in bodies if body.startswith(producer.name)] == producer.done
    assert [message.sequence_number for message in consumer.done] == list(range(1, len(bodies) + 1))
    assert {message.delivery_count for message in consumer.done} == {0}


@pytest.mark.parametrize("receive_mode", ["peeklock", "receiveanddelete"])
@pytest.mark.parametrize(("fault", "recovery"), [("kill", "restart"), ("pause", "resume")])
def test_clients_of_other_nodes_do_not_notice_losing_the_leader(fresh_cluster, connect, fault, recovery, receive_mode):
    cluster = fresh_cluster
    queue = cluster.create_queue()
    leader = cluster.leader(queue)
    first, second = map(connect, cluster.others(leader))

    with Consumer(first, queue, receive_mode) as consumer:
        with Producer(first, queue, "first") as one, Producer(second, queue, "second") as other:
            for event in (fault, recovery):
                for worker in (one, other, consumer):
                    worker.advance()
                getattr(leader, event)()
            cluster.wait_healthy()
            one.advance()
        consumer.reach(len(one.done) + len(other.done))
        await_counts(cluster, queue, active=0)
    assert_exactly_once_in_order(consumer, one, other)


def test_five_nodes_serve_through_every_node_and_outlive_a_leader(start_cluster, connect):
    cluster = start_cluster(nodes=5)
    queue = cluster.create_queue()
    for node in cluster.nodes:
        send(connect(node), queue, f"node {node.id}")
    leader = cluster.leader(queue)
    client = connect(cluster.others(leader)[-1])
    with Producer(client, queue) as producer:
        producer.advance()
        leader.kill()
        producer.advance()
    assert texts(take_all(cluster, client, queue)) == [f"node {node.id}" for node in cluster.nodes] + producer.done


def test_a_lock_is_renewed_and_settled_under_the_next_leader(fresh_cluster, connect):
    cluster = fresh_cluster
    queue = cluster.create_queue(lock_duration="5m")
    client = connect(cluster.follower(queue))
    send(client, queue, "completed", "abandoned", "dead")
    with client.get_queue_receiver(queue) as receiver:
        completed, abandoned, dead = receive(receiver, 3)
        cluster.leader(queue).kill()
        receiver.renew_message_lock(completed)
        receiver.complete_message(completed)
        receiver.dead_letter_message(dead)
        receiver.abandon_message(abandoned)
        again = receive_one(receiver)
        assert (str(again), again.delivery_count) == ("abandoned", 1)
        await_counts(cluster, queue, active=1, dead_lettered=1)


def test_a_lock_whose_node_died_expires_and_is_counted_once(fresh_cluster, connect):
    cluster = fresh_cluster
    queue = cluster.create_queue(lock_duration="5s")
    leader = cluster.leader(queue)
    survivor = connect(cluster.follower(queue))
    send(survivor, queue, "orphan")
    with connect(leader).get_queue_receiver(queue) as receiver:
        receive_one(receiver)
        leader.kill()
    (message,) = take(survivor, queue, 1)
    assert (str(message), message.delivery_count) == ("orphan", 1)


@pytest.mark.parametrize("nodes", [1, 3, 5])
def test_killing_every_node_keeps_messages_counts_and_dead_letters(start_cluster, connect, nodes):
    cluster = start_cluster(nodes=nodes)
    queue = cluster.create_queue()
    client = connect(cluster.nodes[-1])
    send(client, queue, "completed", "dead", "abandoned")
    with client.get_queue_receiver(queue) as receiver:
        completed, dead, abandoned = receive(receiver, 3)
        receiver.abandon_message(abandoned)
        receiver.complete_message(completed)
        receiver.dead_letter_message(dead, reason="why")
        await_counts(cluster, queue, active=1, dead_lettered=1)
    with client.get_queue_sender(queue) as sender:
        for body in numbered(50):
            sender.send_messages(ServiceBusMessage(body))
        cluster.kill_all()
    cluster.restart_killed()

    send(client, queue, "after")
    messages = take_all(cluster, client, queue)
    assert texts(messages) == ["abandoned", *numbered(50), "after"]
    assert [message.sequence_number for message in messages] == list(range(3, 55))
    assert [message.delivery_count for message in messages] == [1] + [0] * 51
    assert take(client, queue, 1, sub_queue="deadletter")[0].dead_letter_reason == "why"


def make_lead(cluster, connect, node, queue):
    """Leaves `node` with the longest log of the two nodes alive, so that no other can win. Sends "marker"."""
    behind, ahead = cluster.others(node)
    behind.kill()
    send(connect(node), queue, "marker")
    ahead.kill()
    behind.restart()
    assert cluster.leader(queue) is node


@pytest.mark.parametrize("loss", ["kill", "wipe"])
def test_a_node_that_lacks_the_log_is_refilled_by_a_snapshot_under_traffic(start_cluster, connect, loss):
    cluster = start_cluster(log_retained_kb=64)
    queue = cluster.create_queue(lock_duration="5m")
    cluster.wait_healthy()
    client, absent = connect(cluster.leader(queue)), cluster.follower(queue)
    getattr(absent, loss)()

    send(client, queue, "completed", "dead", "abandoned", "locked")
    with client.get_queue_receiver(queue) as receiver:
        completed, dead, abandoned, _ = receive(receiver, 4)
        receiver.complete_message(completed)
        receiver.dead_letter_message(dead, reason="why")
        receiver.abandon_message(abandoned)
    backlog = [random.Random(seed).randbytes(10_000).hex() for seed in range(300)]
    send(client, queue, *backlog)

    with Producer(client, queue) as producer:
        producer.advance()
        absent.restart()
        wait_until("a snapshot", lambda: "installed a snapshot" in absent.log())
        cluster.wait_healthy()
        producer.advance()

    make_lead(cluster, connect, absent, queue)
    client = connect(absent)
    expected = ["abandoned", *backlog, *producer.done, "marker"]
    messages = take(client, queue, len(expected))
    assert texts(messages) == expected
    assert messages[0].delivery_count == 1
    assert take(client, queue, 1, sub_queue="deadletter")[0].dead_letter_reason == "why"
    with client.get_queue_receiver(queue) as receiver:
        assert texts(receiver.peek_messages(5)) == ["locked"]
        assert_nothing_comes(receiver)


def test_every_node_in_turn_can_lose_its_disk(fresh_cluster, connect):
    cluster = fresh_cluster
    queue = cluster.create_queue()
    cluster.wait_healthy()
    for node in cluster.nodes:
        send(connect(node), queue, f"node {node.id}")
        node.wipe()
        cluster.restart_killed()
    assert texts(take_all(cluster, connect(cluster), queue)) == [f"node {node.id}" for node in cluster.nodes]


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_without_a_majority_nothing_is_acknowledged_until_it_returns(start_cluster, connect, role):
    cluster = start_cluster(request_timeout="4s")
    queue = cluster.create_queue()
    survivor = getattr(cluster, role)(queue)
    client = connect(survivor)
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        sender.send_messages(ServiceBusMessage("before"))
        for node in cluster.others(survivor):
            node.kill()
        with pytest.raises(OperationTimeoutError):  # which the SDK retries, unless told not to
            sender.send_messages(ServiceBusMessage("unknown"))
        assert_nothing_comes(receiver)

        cluster.restart_killed()
        sender.send_messages(ServiceBusMessage("after"))
        bodies = texts(receive(receiver, cluster.counts(queue)["active"]))
    assert bodies in (["before", "after"], ["before", "unknown", "after"])
