"""The Python SDK as it is used in production: `client.py QUEUE CA_FILE`."""

import os
import sys

from azure.servicebus import ServiceBusClient, ServiceBusMessage
from azure.servicebus.management import ServiceBusAdministrationClient

connection_string = os.environ["SERVICEBUS_CONNECTION_STRING"]
queue, ca_file = sys.argv[1:]

with (
    ServiceBusAdministrationClient.from_connection_string(connection_string) as admin,
    ServiceBusClient.from_connection_string(connection_string, connection_verify=ca_file) as client,
):
    admin.create_queue(queue)
    with client.get_queue_sender(queue) as sender:
        sender.send_messages(ServiceBusMessage("hello"))
    print(admin.get_queue_runtime_properties(queue).active_message_count)
    with client.get_queue_receiver(queue) as receiver:
        [message] = receiver.receive_messages()
        receiver.complete_message(message)
        print(message)
