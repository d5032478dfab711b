import time
from datetime import UTC, datetime

import pytest
from azure.servicebus import NEXT_AVAILABLE_SESSION, AutoLockRenewer, ServiceBusMessage
from azure.servicebus.exceptions import (
    OperationTimeoutError,
    ServiceBusError,
    SessionCannotBeLockedError,
    SessionLockLostError,
)

from messaging import peek_all, receive, receive_one, receiver_of, send, take, texts


@pytest.fixture
def queue(cluster):
    return cluster.create_queue(requires_session=True)


@pytest.fixture
def client(cluster, connect):
    return connect(cluster)


def in_session(session, *bodies):
    return [ServiceBusMessage(body, session_id=session) for body in bodies]


def test_a_named_session_is_exclusive_and_in_order(cluster, connect, client, queue):
    send(client, queue, *in_session("é", "0", "1"), *in_session("other", "x"), *in_session("é", "2"))
    with receiver_of(client, queue, session_id="é") as receiver:
        assert receiver.session.session_id == "é"
        deadline = receiver.session.locked_until_utc
        assert texts(receiver.peek_messages(10)) == ["0", "1", "2"]
        with pytest.raises(SessionCannotBeLockedError):
            take(connect(cluster.nodes[1]), queue, 1, session_id="é")
        assert receiver.session.renew_lock() > deadline > datetime.now(UTC)
        messages = receive(receiver, 3)
        assert texts(messages) == ["0", "1", "2"]
        receiver.complete_message(messages[0])
    assert texts(take(client, queue, 2, session_id="é")) == ["1", "2"]


def test_the_next_session_comes_or_times_out(client, queue):
    with pytest.raises(OperationTimeoutError):
        take(client, queue, 1, session_id=NEXT_AVAILABLE_SESSION, max_wait_time=2)
    send(client, queue, *in_session("a", "0"))
    with receiver_of(client, queue, session_id=NEXT_AVAILABLE_SESSION) as receiver:
        assert (receiver.session.session_id, str(receive_one(receiver))) == ("a", "0")


def test_state_is_bytes_or_nothing(client, queue):
    with receiver_of(client, queue, session_id="a") as receiver:
        assert receiver.session.get_state() is None
        for state in (bytes(range(256)), b"", None, b"last"):
            receiver.session.set_state(state)
            assert receiver.session.get_state() == (state or None)
    with receiver_of(client, queue, session_id="a") as receiver:
        assert receiver.session.get_state() == b"last"


def test_deferred_messages_of_a_subscriptions_session_are_settled_by_token(cluster, client):
    source = (cluster.create_topic(), "s")
    cluster.create_subscription(*source, requires_session=True)
    send(client, source[0], *in_session("a", "completed", "dead", "abandoned"))
    with receiver_of(client, source, session_id="a") as receiver:
        messages = receive(receiver, 3)
        for message in messages:
            receiver.defer_message(message)
        completed, dead, abandoned = receiver.receive_deferred_messages([each.sequence_number for each in messages])
        receiver.complete_message(completed)
        receiver.dead_letter_message(dead, reason="why")
        receiver.abandon_message(abandoned)
        assert texts(receiver.peek_messages(5, sequence_number=1)) == ["abandoned"]
    assert [each.dead_letter_reason for each in peek_all(client, source, sub_queue="deadletter")] == ["why"]


def test_the_renewer_keeps_a_session_that_would_lapse(cluster, client):
    queue = cluster.create_queue(requires_session=True, lock_duration="5s")
    send(client, queue, *in_session("kept", "0"), *in_session("lost", "1"))
    with (
        AutoLockRenewer() as renewer,
        receiver_of(client, queue, session_id="kept", auto_lock_renewer=renewer) as kept,
        receiver_of(client, queue, session_id="lost") as lost,
    ):
        message = receive_one(kept)
        receive_one(lost)
        time.sleep(max(0, (lost.session.locked_until_utc - datetime.now(UTC)).total_seconds()) + 0.5)
        with pytest.raises(SessionLockLostError):
            lost.session.renew_lock()
        kept.complete_message(message)
        assert kept.peek_messages(sequence_number=1) == []
    assert take(client, queue, 1, session_id="lost")[0].delivery_count == 1


def test_sessions_and_plain_use_do_not_mix(client, queue):
    with pytest.raises(ServiceBusError, match="SessionId was not set"):
        send(client, queue, "plain")
    with pytest.raises(ServiceBusError, match="requires sessions"):
        take(client, queue, 1)
