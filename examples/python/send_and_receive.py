"""Sends messages to the queue "demo", and receives each one back. Nothing here is particular to raftbus.

pip install azure-servicebus
SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' python3 send_and_receive.py [COUNT]
"""

import os
import sys

from azure.servicebus import ServiceBusClient, ServiceBusMessage
from azure.servicebus.exceptions import MessageLockLostError

connection_string = os.environ.get("SERVICEBUS_CONNECTION_STRING")
count = sys.argv[1] if len(sys.argv) > 1 else "5"
if not connection_string or not count.isdecimal():
    sys.exit("usage: SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' python3 send_and_receive.py [COUNT]")

with (
    ServiceBusClient.from_connection_string(connection_string) as client,
    client.get_queue_sender("demo") as sender,
    client.get_queue_receiver("demo") as receiver,
):
    for number in range(1, int(count) + 1):
        sender.send_messages(ServiceBusMessage(f"Hello {number} from Python"))
        print(f"sent     Hello {number} from Python", flush=True)

        for message in receiver.receive_messages(max_wait_time=5):
            print(f"received {message}", flush=True)
            try:
                receiver.complete_message(message)
            except MessageLockLostError:
                # After a reconnection the first try may have worked already. If it has not, the message comes again.
                print(f"not confirmed: {message}", file=sys.stderr)
