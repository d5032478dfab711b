"""What the tests do with the SDK again and again."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from azure.servicebus import ServiceBusMessage

from cluster import PATIENCE_S, wait_until


def texts(messages):
    return [str(message) for message in messages]


def numbered(count, prefix="message"):
    return [f"{prefix} {number}" for number in range(count)]


def from_now(**duration):
    return datetime.now(UTC) + timedelta(**duration)


def send(client, queue, *messages):
    """One send for each, to a queue or topic. A string stands for a message with that body."""
    with client.get_queue_sender(queue) as sender:
        for message in messages:
            sender.send_messages(ServiceBusMessage(message) if isinstance(message, str) else message)


def receive(receiver, count):
    """Exactly `count` messages: one call may return fewer."""
    messages = []
    while len(messages) < count:
        some = receiver.receive_messages(min(count - len(messages), 500), max_wait_time=PATIENCE_S)
        assert some, f"only {len(messages)} of {count} messages came"
        messages += some
    return messages


def receive_one(receiver):
    return receive(receiver, 1)[0]


def receiver_of(client, source, **options):
    """A source is a queue's name, or `(topic, subscription)`."""
    if isinstance(source, str):
        return client.get_queue_receiver(source, **options)
    return client.get_subscription_receiver(*source, **options)


def take(client, source, count, **options):
    """Receives and deletes exactly `count` messages."""
    with receiver_of(client, source, receive_mode="receiveanddelete", **options) as receiver:
        return receive(receiver, count)


def peek_all(client, source, **options):
    messages = []
    with receiver_of(client, source, **options) as receiver:
        while page := receiver.peek_messages(250, sequence_number=messages[-1].sequence_number + 1 if messages else 1):
            messages += page
    return messages


def take_all(cluster, client, queue):
    return take(client, queue, cluster.counts(queue)["active"])


def assert_nothing_comes(receiver):
    assert receiver.receive_messages(max_wait_time=1) == []


def await_counts(cluster, queue, active=0, dead_lettered=0):
    """This SDK does not wait for the answer to a settlement, so its effect shows a moment later."""
    wanted = {"active": active, "dead_lettered": dead_lettered}
    wait_until(f"{queue} to hold {wanted}", lambda: wanted.items() <= cluster.counts(queue).items())


class Worker:
    """Repeats `step` in a thread for the length of a `with` block, and passes on the first error."""

    def __init__(self):
        self.done = []
        self._stopping = False

    def __enter__(self):
        self._thread = ThreadPoolExecutor(1)
        self._outcome = self._thread.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._thread.shutdown()
        self._outcome.result()

    def _run(self):
        deadline = time.monotonic() + 3 * PATIENCE_S
        with self.open() as link:
            while not self._stopping:
                assert time.monotonic() < deadline
                self.done += self.step(link)

    def reach(self, count):
        def reached():
            if self._outcome.done():
                self._outcome.result()
            return len(self.done) >= count

        wait_until(f"{type(self).__name__} to reach {count} messages", reached)

    def advance(self, count=50):
        self.reach(len(self.done) + count)


class Producer(Worker):
    """`done` holds the bodies that were acknowledged."""

    def __init__(self, client, queue, name="traffic"):
        super().__init__()
        self.name = name
        self.open = lambda: client.get_queue_sender(queue)

    def step(self, sender):
        body = f"{self.name} {len(self.done)}"
        sender.send_messages(ServiceBusMessage(body))
        return [body]


class Consumer(Worker):
    """`done` holds the messages that were received and completed."""

    def __init__(self, client, queue, receive_mode="peeklock"):
        super().__init__()
        self._completes = receive_mode == "peeklock"
        self.open = lambda: client.get_queue_receiver(queue, receive_mode=receive_mode, prefetch_count=50)

    def step(self, receiver):
        messages = receiver.receive_messages(50, max_wait_time=0.5)
        for message in messages if self._completes else []:
            receiver.complete_message(message)
        return messages
