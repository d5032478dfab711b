"""Traffic for test_rolling_restart.py, which describes it, from the SDK with its default settings."""

import itertools
import os
import select
import sys
import threading

from azure.servicebus import ServiceBusClient, ServiceBusMessage


def say(line):
    os.write(1, f"{line}\n".encode())


def fail(failure):
    say(f"failed {failure.exc_value!r}")
    os._exit(1)


def send(client, queue):
    sender = client.get_queue_sender(queue)
    for number in itertools.count():
        if select.select([sys.stdin], [], [], 0.02)[0]:
            break
        sender.send_messages(ServiceBusMessage(str(number)))
        say(f"sent {number}")
    say("stopped")


def receive(client, queue):
    receiver = client.get_queue_receiver(queue)
    while True:
        for message in receiver.receive_messages(10):
            receiver.complete_message(message)
            say(f"completed {message}")


if __name__ == "__main__":
    threading.excepthook = fail
    for work in send, receive:
        threading.Thread(target=work, args=(ServiceBusClient.from_connection_string(sys.argv[1]), sys.argv[2])).start()
