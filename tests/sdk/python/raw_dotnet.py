"""The frames that the .NET SDK sends, for which no other SDK stands in. Its packages are not part of these tests."""

import contextlib
import itertools
import struct
import time
import uuid
from urllib.parse import quote

from raw_amqp import (
    ACCEPTED,
    AMQP_HEADER,
    ANNOTATIONS,
    APPLICATION_PROPERTIES,
    ATTACH,
    BATCH_FORMAT,
    BEGIN,
    CLOSE,
    COORDINATOR,
    DATA,
    DETACH,
    DISPOSITION,
    END,
    FLOW,
    OPEN,
    PROPERTIES,
    REJECTED,
    SOURCE,
    TARGET,
    TRANSFER,
    VALUE,
    WIDE,
    Connection,
    Delivery,
    Described,
    Encoded,
    RefusedError,
    Symbol,
    data_message,
    encode,
    encode_all,
    frame,
    request_message,
    sas_token,
    sections,
    sized,
    timestamp,
    ubyte,
)

DECLARE, DISCHARGE, DECLARED, TRANSACTIONAL_STATE = range(0x31, 0x35)
COMPLETE = Described(ACCEPTED, [])
NEXT_SESSION = object()
END_OF_TIME_MS = 253402300799999
GROUP_ID = 10


def integer(number):
    return Encoded(struct.pack(">Bi", 0x71, number))


def long(number):
    return Encoded(struct.pack(">Bq", 0x81, number))


def longs(numbers):
    return Encoded(sized(0xF0, struct.pack(f">IB{len(numbers)}q", len(numbers), 0x81, *numbers)))


def tokens(*uuids):
    return Encoded(sized(0xF0, struct.pack(">IB", len(uuids), 0x98) + b"".join(token.bytes for token in uuids)))


def token_of(delivery):
    return uuid.UUID(bytes_le=delivery.tag)


def now_ms():
    return time.time_ns() // 1_000_000


def message(body, session=None, scheduled_ms=None, **properties):
    annotations = {Symbol("x-opt-scheduled-enqueue-time"): timestamp(scheduled_ms)} if scheduled_ms else {}
    return encode_all(
        [
            Described(ANNOTATIONS, annotations),
            Described(PROPERTIES, [uuid.uuid4().hex, *[None] * (GROUP_ID - 1), session]),
            Described(APPLICATION_PROPERTIES, properties),
            Described(DATA, body.encode()),
        ]
    )


def bodies(found):
    return [parts[DATA].decode() for parts in found]


def within(transaction, outcome=None):
    return Described(TRANSACTIONAL_STATE, [transaction, outcome]) if transaction else outcome


class ManagementError(Exception):
    """The text is "status condition: description"."""


class Link:
    """Whatever waits for a frame raises RefusedError if the link is detached instead."""

    def __init__(self, session, receives, source, target, modes=(None, None), properties=None):
        self.session, self.receives = session, receives
        self.handle, self.name = next(session.handles), uuid.uuid4().hex
        self.received = 0
        properties = {Symbol(f"com.microsoft:{key}"): value for key, value in (properties or {}).items()}
        fields = [self.name, self.handle, receives, *modes, source, target, None, None, 0, None, None, None, properties]
        session.write(ATTACH, fields)

    def attached(self):
        self.answer = self.await_frame(ATTACH, lambda fields: fields[1] == self.handle).fields
        if self.answer[5:7] == [None, None]:
            raise RefusedError(self.await_detach())
        return self

    def await_frame(self, code, wanted):
        def is_mine(found):
            return (found.code == code and wanted(found.fields)) or (
                found.code == DETACH and found.fields[0] == self.handle
            )

        found = self.session.await_frame(is_mine)
        if found.code != code:
            raise RefusedError(found.fields[2])
        return found

    def await_detach(self):
        return self.await_frame(DETACH, lambda _: False).fields[2]

    def close(self):
        self.session.write(DETACH, [self.handle, True])
        assert self.await_detach() is None

    def await_disposition(self, delivery_id):
        """Returns whether it is settled, and its state. Raises for a rejection with an error."""
        found = self.await_frame(DISPOSITION, lambda f: f[0] != self.receives and f[1] <= delivery_id <= f[2])
        settled, state = found.fields[3:5]
        if state.code == REJECTED and state.value[0]:
            raise RefusedError(state.value[0])
        return settled, state

    def transfer(self, payload, transaction=None, settled=False, message_format=0):
        """Only the first frame names the transaction."""
        delivery_id, step = next(self.session.delivery_ids), 60_000
        for start in range(0, len(payload), step):
            more = start + step < len(payload)
            first = [self.handle, delivery_id, b"tag", message_format, settled, more, None, within(transaction)]
            self.session.write(TRANSFER, [self.handle, *[None] * 4, more] if start else first, payload[start:][:step])
        return None if settled else self.await_disposition(delivery_id)[1]

    def send(self, *messages, transaction=None):
        """One message goes as it is, and more as a batch."""
        if len(messages) == 1:
            state = self.transfer(messages[0], transaction)
        else:
            state = self.transfer(b"".join(map(data_message, messages)), transaction, message_format=BATCH_FORMAT)
        assert state == within(transaction, COMPLETE)

    def receive(self):
        self.session.write(FLOW, [self.session.transfers_read, WIDE, 0, WIDE, self.handle, self.received, 1])
        parts = []
        while not parts or parts[-1].fields[5]:
            parts.append(self.await_frame(TRANSFER, lambda fields: fields[0] == self.handle))
        self.received += 1
        self.session.transfers_read += len(parts)
        return Delivery(*parts[0].fields[1:3], sections(b"".join(part.payload for part in parts)))

    def settle(self, delivery, outcome=COMPLETE, transaction=None):
        self.session.write(DISPOSITION, [True, delivery.id, None, False, within(transaction, outcome)])
        return self.await_disposition(delivery.id)

    def take(self, count=1):
        """Receives and completes messages, and returns their sections."""
        deliveries = [self.receive() for _ in range(count)]
        for delivery in deliveries:
            assert self.settle(delivery) == (True, COMPLETE)
        return [delivery.sections for delivery in deliveries]

    @property
    def session_id(self):
        return self.answer[5].value[7]["com.microsoft:session-filter"]


class Coordinator(Link):
    def __init__(self, session):
        super().__init__(session, False, Described(SOURCE, [uuid.uuid4().hex]), Described(COORDINATOR, []))
        self.attached()

    def declare(self):
        state = self.transfer(encode(Described(VALUE, Described(DECLARE, []))))
        assert state.code == DECLARED
        return state.value[0]

    def discharge(self, transaction, fail):
        assert self.transfer(encode(Described(VALUE, Described(DISCHARGE, [transaction, fail])))) == COMPLETE

    @contextlib.contextmanager
    def scope(self, commit=True):
        transaction = self.declare()
        yield transaction
        self.discharge(transaction, fail=not commit)


class Node:
    """A pair of links for requests, which are sent settled."""

    def __init__(self, session, address):
        self.reply_to = uuid.uuid4().hex
        settled = (ubyte(1), None)
        self.requests = Link(session, False, Described(SOURCE, []), Described(TARGET, [address]), settled).attached()
        self.replies = Link(session, True, Described(SOURCE, [address]), Described(TARGET, [self.reply_to]), settled)
        self.replies.attached()

    def request(self, properties, body, transaction=None):
        message_id = uuid.uuid4().hex
        self.requests.transfer(request_message(properties, body, message_id, self.reply_to), transaction, settled=True)
        reply = self.replies.receive().sections
        assert reply[PROPERTIES][5] == message_id
        return reply[APPLICATION_PROPERTIES], reply[VALUE]

    def call(self, operation, body, link=None, transaction=None):
        """Returns the reply's body, or 204 for that status."""
        properties = {"operation": f"com.microsoft:{operation}", "com.microsoft:server-timeout": 60_000}
        status, reply = self.request(
            properties | ({"associated-link-name": link.name} if link else {}), body, transaction
        )
        if status["statusCode"] not in (200, 204):
            raise ManagementError("{statusCode} {errorCondition}: {statusDescription}".format(**status))
        return 204 if status["statusCode"] == 204 else reply

    def peek(self, session=None, link=None):
        body = {"from-sequence-number": long(1), "message-count": integer(250), "session-id": session}
        reply = self.call("peek-message", body, link)
        return [] if reply == 204 else [sections(entry["message"]) for entry in reply["messages"]]

    def schedule(self, *messages, transaction=None):
        body = {"messages": [{"message": encoded, "message-id": "ignored"} for encoded in messages]}
        return self.call("schedule-message", body, transaction=transaction)["sequence-numbers"]

    def cancel(self, *numbers, transaction=None):
        self.call("cancel-scheduled-message", {"sequence-numbers": longs(numbers)}, transaction=transaction)

    def fetch(self, number, mode=1, link=None):
        body = {"sequence-numbers": longs([number]), "receiver-settle-mode": mode}
        return self.call("receive-by-sequence-number", body, link)["messages"][0]

    def settle(self, token, status="completed", transaction=None):
        body = {"lock-tokens": tokens(token), "disposition-status": status}
        self.call("update-disposition", body, transaction=transaction)

    def get_state(self, link):
        return self.call("get-session-state", {"session-id": link.session_id}, link)["session-state"]

    def set_state(self, link, state, transaction=None):
        self.call("set-session-state", {"session-id": link.session_id, "session-state": state}, link, transaction)


class Session:
    def __init__(self, client, channel):
        self.client, self.channel = client, channel
        self.handles, self.delivery_ids = itertools.count(), itertools.count()
        self.transfers_read = 0
        self.write(BEGIN, [None, 0, WIDE, WIDE])

    def write(self, code, fields, payload=b""):
        self.client.socket.sendall(frame(code, fields, payload, self.channel))

    def await_frame(self, wanted):
        return self.client.await_frame(self.channel, wanted)

    def end(self):
        self.write(END, [])
        self.await_frame(lambda found: found.code == END)


class Client(Connection):
    """Each link has an AMQP session of its own, unless transactions are cross-entity: then they share the
    coordinator's. A token is put before each link, signed for the namespace unless `entity_path` is given."""

    def __init__(self, port, key_name, key, entity_path="", cross_entity=False):
        super().__init__(port)
        self.token = sas_token(key_name, key, entity_path.lower())
        self._channels, self._unclaimed = itertools.count(), []
        assert self.log_in("MSSBCBS") == 0
        self.exchange_headers(AMQP_HEADER)
        self.write(OPEN, ["dotnet", "localhost", 65536])
        self._cbs = Node(self.begin(), "$cbs")
        self._shared = None
        if cross_entity:
            self._shared = self.begin()
            self.coordinator = Coordinator(self._shared)

    def begin(self):
        return Session(self, next(self._channels))

    def await_frame(self, channel, wanted):
        index = 0
        while True:
            if index == len(self._unclaimed):
                self._unclaimed.append(self.read())
            found = self._unclaimed[index]
            if found.code == CLOSE:
                raise RefusedError(found.fields[0])
            if found.channel == channel and wanted(found):
                return self._unclaimed.pop(index)
            index += 1

    def authorize(self, path):
        audience = f"amqps://localhost/{quote(path, safe='/$')}"
        properties = {"operation": "put-token", "type": "servicebus.windows.net:sastoken", "name": audience}
        status, _ = self._cbs.request(properties | {"expiration": timestamp(now_ms() + 3_600_000)}, self.token)
        if status["status-code"] != 202:
            raise ManagementError("{status-code} {error-condition}: {status-description}".format(**status))

    def _session_for(self, path):
        self.authorize(path)
        return self._shared or self.begin()

    def send_link(self, path, **properties):
        target = Described(TARGET, [f"/{quote(path, safe='/$')}"])
        return Link(self._session_for(path), False, Described(SOURCE, ["id"]), target, properties=properties).attached()

    def ask_for_receive_link(self, path, session=None, timeout_ms=60_000):
        """Peek-lock, in the mixed settle mode. Does not wait for the answer."""
        wish = {Symbol("com.microsoft:session-filter"): None if session is NEXT_SESSION else session} if session else {}
        source = Described(SOURCE, [f"/{quote(path, safe='/$')}", *[None] * 6, wish])
        modes = (None, ubyte(1))
        return Link(self._session_for(path), True, source, Described(TARGET, ["id"]), modes, {"timeout": timeout_ms})

    def receive_link(self, path, session=None, **options):
        return self.ask_for_receive_link(path, session, **options).attached()

    def management(self, path):
        return Node(self._session_for(f"{path}/$management"), f"{path}/$management")
