"""Transactions in the frames of the .NET SDK."""

import contextlib

import pytest

from raw_amqp import ANNOTATIONS, DISPOSITION, HEADER, MODIFIED, REJECTED, Described, RefusedError, timestamp
from raw_dotnet import (
    COMPLETE,
    Coordinator,
    ManagementError,
    bodies,
    integer,
    message,
    now_ms,
    token_of,
    within,
)

HOUR_MS = 3_600_000


@pytest.fixture
def client(dotnet):
    return dotnet()


@pytest.fixture
def coordinator(client):
    return Coordinator(client.begin())


@pytest.fixture
def held(dotnet):
    """The bodies in an entity, as another client sees them."""
    onlooker = dotnet()
    return lambda path: bodies(onlooker.management(path).peek())


@contextlib.contextmanager
def failing_commit(coordinator, cause=""):
    transaction = coordinator.declare()
    yield transaction
    with pytest.raises(RefusedError, match=f"amqp:transaction:rollback: .*{cause}"):
        coordinator.discharge(transaction, fail=False)


def receive_input(client, queue, session=None):
    receiver = client.receive_link(queue, session)
    client.send_link(queue).send(message("input", session))
    return receiver, receiver.receive()


def test_nothing_shows_before_the_commit(client, coordinator, queue, held):
    large = "x" * 150_000
    with coordinator.scope() as transaction:  # declared before any token is put
        receiver, delivery = receive_input(client, queue)
        assert receiver.settle(delivery, transaction=transaction) == (True, within(transaction, COMPLETE))
        sender = client.send_link(queue)
        sender.send(message("a"), message("b"), transaction=transaction)
        sender.send(message(large), transaction=transaction)
        assert held(queue) == ["input"]
    assert held(queue) == ["a", "b", large]


def test_each_outcome_is_answered_in_kind(client, coordinator, queue, held):
    client.send_link(queue).send(*map(message, ["abandoned", "deferred", "dead"]))
    receiver = client.receive_link(queue)
    outcomes = [Described(MODIFIED, []), Described(MODIFIED, [None, True]), Described(REJECTED, [])]
    with coordinator.scope() as transaction:
        for outcome in outcomes:
            _, state = receiver.settle(receiver.receive(), outcome, transaction)
            assert state.value[1].code == outcome.code
    abandoned, deferred = client.management(queue).peek()
    assert (abandoned[HEADER][4], deferred[ANNOTATIONS]["x-opt-message-state"]) == (1, 1)
    assert held(f"{queue}/$DeadLetterQueue") == ["dead"]


def test_after_a_rollback_the_lock_is_settled_by_its_token(client, coordinator, queue, held):
    (receiver, delivery), node = receive_input(client, queue), client.management(queue)
    with coordinator.scope(commit=False) as transaction:
        receiver.settle(delivery, transaction=transaction)
        client.send_link(queue).send(message("undone"), transaction=transaction)
    with coordinator.scope() as transaction:
        node.settle(token_of(delivery), transaction=transaction)
        assert held(queue) == ["input"]
    assert held(queue) == []


def test_a_delivery_that_the_client_settled_itself_comes_again_after_a_rollback(client, coordinator, queue):
    receiver, delivery = receive_input(client, queue)
    with coordinator.scope(commit=False) as transaction:
        receiver.session.write(DISPOSITION, [True, delivery.id, None, True, within(transaction, COMPLETE)])
    assert [parts[HEADER][4] for parts in client.management(queue).peek()] == [1]


def test_in_a_session_a_delivery_stays_unsettled_until_a_commit(cluster, client, coordinator):
    queue = cluster.create_queue(requires_session="true")
    (receiver, delivery), node = receive_input(client, queue, "s"), client.management(queue)
    for commit in (False, True):
        with coordinator.scope(commit) as transaction:
            assert receiver.settle(delivery, transaction=transaction) == (False, within(transaction, COMPLETE))
            node.set_state(receiver, b"done", transaction)
            assert (node.get_state(receiver), bodies(node.peek("s"))) == (None, ["input"])
    assert receiver.await_disposition(delivery.id) == (True, COMPLETE)
    assert (node.get_state(receiver), node.peek("s")) == (b"done", [])


def test_a_session_that_was_let_go_fails_the_commit(cluster, client, coordinator):
    queue = cluster.create_queue(requires_session="true")
    receiver, delivery = receive_input(client, queue, "s")
    with failing_commit(coordinator) as transaction:
        receiver.settle(delivery, transaction=transaction)
        receiver.close()
    assert bodies(client.receive_link(queue, "s").take()) == ["input"]


def test_scheduling_tells_its_numbers_before_the_commit(client, coordinator, queue, held):
    node, later_ms = client.management(queue), now_ms() + HOUR_MS
    for commit in (False, True):
        with coordinator.scope(commit) as transaction:
            numbers = node.schedule(message("later", scheduled_ms=later_ms), transaction=transaction)
            assert held(queue) == []
    assert [parts[ANNOTATIONS]["x-opt-sequence-number"] for parts in node.peek()] == numbers
    for commit in (False, True):
        with coordinator.scope(commit) as transaction:
            node.cancel(*numbers, transaction=transaction)
            assert held(queue) == ["later"]
    assert held(queue) == []


def test_a_request_that_only_reads_ignores_the_transaction(client, coordinator, queue, held):
    node = client.management(queue)
    with coordinator.scope() as transaction:
        client.send_link(queue).send(message("kept"), transaction=transaction)
        peek = {"from-sequence-number": 1, "message-count": 1}
        assert node.call("peek-message", peek, transaction=transaction) == 204
        with pytest.raises(ManagementError, match="400"):
            node.call("peek-message", {}, transaction=transaction)
    assert held(queue) == ["kept"]


def test_any_refused_step_fails_the_commit_and_the_links_stay_usable(client, coordinator, queue, held):
    sender, node = client.send_link(queue), client.management(queue)
    purge = {"message-count": integer(1), "enqueued-time-utc": timestamp(now_ms())}
    for step, cause in [
        (lambda txn: sender.send(b"nonsense", transaction=txn), "decode-error"),
        (lambda txn: sender.send(message("x" * 1_100_000), transaction=txn), "message-size-exceeded"),
        (lambda txn: sender.send(*[message("a") for _ in range(100)], transaction=txn), "resource-limit"),
        (lambda txn: node.schedule(b"nonsense", transaction=txn), "decode-error"),
        (lambda txn: node.call("batch-delete-messages", purge, transaction=txn), "cannot be part"),
    ]:
        with failing_commit(coordinator) as transaction:
            sender.send(message("lost with it"), transaction=transaction)
            with pytest.raises((RefusedError, ManagementError), match=cause):
                step(transaction)
    with coordinator.scope() as transaction:
        sender.send(*[message("a") for _ in range(100)], transaction=transaction)
    assert held(queue) == ["a"] * 100


def test_a_lost_lock_fails_the_commit(client, coordinator, queue, held):
    receiver, delivery = receive_input(client, queue)
    with failing_commit(coordinator, "lock") as transaction:
        client.send_link(queue).send(message("output"), transaction=transaction)
        receiver.settle(delivery, transaction=transaction)
        client.management(queue).settle(token_of(delivery), "abandoned")
    assert held(queue) == ["input"]


@pytest.mark.parametrize("lose", [Coordinator.close, lambda link: link.session.end()], ids=["link", "session"])
def test_losing_the_coordinator_rolls_back_its_own_transactions(client, coordinator, queue, held, lose):
    sender, other = client.send_link(queue), Coordinator(client.begin())
    lost = coordinator.declare()
    with other.scope() as transaction:
        sender.send(message("lost"), transaction=lost)
        sender.send(message("kept"), transaction=transaction)
        lose(coordinator)
    with pytest.raises(RefusedError, match="not-allowed: the transaction is not open"):
        sender.send(message("late"), transaction=lost)
    with pytest.raises(RefusedError, match="amqp:transaction:unknown-id"):
        other.discharge(lost, fail=False)
    assert held(queue) == ["kept"]


def test_a_transaction_ends_with_its_connection_and_is_unknown_to_others(dotnet, client, coordinator, queue, held):
    receiver, delivery = receive_input(client, queue)
    transaction = coordinator.declare()
    receiver.settle(delivery, transaction=transaction)
    client.send_link(queue).send(message("lost"), transaction=transaction)
    other = dotnet()
    with pytest.raises(RefusedError, match="amqp:transaction:unknown-id"):
        Coordinator(other.begin()).discharge(transaction, fail=False)
    client.close()
    other.management(queue).settle(token_of(delivery))
    assert held(queue) == []


def test_open_transactions_are_limited(client, coordinator, queue):
    transactions = [coordinator.declare() for _ in range(256)]
    with pytest.raises(RefusedError, match=r"resource-limit-exceeded: .* 256 transactions"):
        coordinator.declare()
    client.authorize(queue)
    transactions += [coordinator.declare() for _ in range(4096 - 256)]
    with pytest.raises(RefusedError, match=r"resource-limit-exceeded: .* 4096 transactions"):
        coordinator.declare()
    coordinator.discharge(transactions[0], fail=False)
    assert coordinator.declare() not in transactions


def test_a_cross_entity_transaction_settles_here_and_sends_there(cluster, dotnet, queue, held):
    outputs = [cluster.create_queue() for _ in range(2)]
    client = dotnet(cross_entity=True)
    receiver, delivery = receive_input(client, queue)
    with client.coordinator.scope() as transaction:
        for output in outputs:
            client.send_link(output).send(message(f"for {output}"), transaction=transaction)
        receiver.settle(delivery, transaction=transaction)
        assert [held(output) for output in outputs] == [[], []]
    assert held(queue) == []
    for output in outputs:
        assert bodies(dotnet().receive_link(output).take()) == [f"for {output}"]


def test_what_its_destination_refuses_lands_with_the_first_entity_used(cluster, dotnet, queue, held):
    output = cluster.create_queue()
    client = dotnet(cross_entity=True)
    client.receive_link(queue)
    sender = client.send_link(output)
    cluster.cli("queue", "update", output, "--status", "send-disabled")
    with client.coordinator.scope() as transaction:
        sender.send(message("refused"), transaction=transaction)
    assert bodies(dotnet().receive_link(f"{queue}/$Transfer/$DeadLetterQueue").take()) == ["refused"]
    with pytest.raises(RefusedError, match="entity-disabled"):
        sender.send(message("outside a transaction"))
    assert held(output) == []


def test_settlements_in_two_entities_cannot_share_a_transaction(cluster, client, coordinator, queue, held):
    other = cluster.create_queue()
    (first, one), (second, another) = receive_input(client, queue), receive_input(client, other)
    with failing_commit(coordinator) as transaction:
        first.settle(one, transaction=transaction)
        with pytest.raises(RefusedError, match="not-allowed"):
            second.settle(another, transaction=transaction)
    assert held(queue) == held(other) == ["input"]


def test_old_send_via_names_its_destination_in_the_attach(cluster, client, coordinator, queue, held):
    output = cluster.create_queue()

    def send_link_to(destination):
        client.authorize(destination)
        return client.send_link(queue, **{"transfer-destination-address": destination})

    sender = send_link_to(output)
    receiver, delivery = receive_input(client, queue)
    with coordinator.scope() as transaction:
        receiver.settle(delivery, transaction=transaction)
        sender.send(message("inside"), transaction=transaction)
    sender.send(message("outside"))
    assert bodies(client.receive_link(output).take(2)) == ["inside", "outside"]
    assert held(queue) == []

    cluster.cli("queue", "update", output, "--status", "disabled")
    sender.send(message("refused"))
    assert bodies(client.receive_link(f"{queue}/$Transfer/$DeadLetterQueue").take()) == ["refused"]
    with pytest.raises(RefusedError, match="amqp:not-found"):
        send_link_to("missing")
    cluster.cli("queue", "delete", queue, "--yes")
    assert sender.await_detach().value[0] == "amqp:not-found"
