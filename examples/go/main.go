// Sends a message to the queue "demo", and receives it back. Nothing here is particular to raftbus.
//
//	SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' go run .
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

func main() {
	log.SetFlags(0)
	connectionString := os.Getenv("SERVICEBUS_CONNECTION_STRING")
	if connectionString == "" {
		log.Fatal("usage: SERVICEBUS_CONNECTION_STRING='Endpoint=sb://...' go run .")
	}
	if err := sendAndReceive(connectionString); err != nil {
		log.Fatal(err)
	}
}

func sendAndReceive(connectionString string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := azservicebus.NewClientFromConnectionString(connectionString, nil)
	if err != nil {
		return err
	}
	defer client.Close(ctx)

	sender, err := client.NewSender("demo", nil)
	if err != nil {
		return err
	}
	greeting := &azservicebus.Message{Body: []byte("Hello from Go")}
	if err := sender.SendMessage(ctx, greeting, nil); err != nil {
		return err
	}
	fmt.Printf("sent     %s\n", greeting.Body)

	receiver, err := client.NewReceiverForQueue("demo", nil)
	if err != nil {
		return err
	}
	messages, err := receiver.ReceiveMessages(ctx, 1, nil)
	if err != nil {
		return err
	}
	for _, message := range messages {
		fmt.Printf("received %s\n", message.Body)
		if err := receiver.CompleteMessage(ctx, message, nil); err != nil {
			return err
		}
	}
	return nil
}
