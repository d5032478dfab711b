// The Go SDK as it is used in production, for tests/deploy: `production QUEUE`.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	ctx, connectionString, queue := context.Background(), os.Getenv("SERVICEBUS_CONNECTION_STRING"), os.Args[1]
	administrator := must(admin.NewClientFromConnectionString(connectionString, nil))
	client := must(azservicebus.NewClientFromConnectionString(connectionString, nil))

	must(administrator.CreateQueue(ctx, queue, nil))
	check(must(client.NewSender(queue, nil)).SendMessage(ctx, &azservicebus.Message{Body: []byte("hello")}, nil))
	fmt.Println(must(administrator.GetQueueRuntimeProperties(ctx, queue, nil)).ActiveMessageCount)
	receiver := must(client.NewReceiverForQueue(queue, nil))
	message := must(receiver.ReceiveMessages(ctx, 1, nil))[0]
	check(receiver.CompleteMessage(ctx, message, nil))
	fmt.Println(string(message.Body))
	check(client.Close(ctx))
}
