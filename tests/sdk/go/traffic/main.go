// Traffic for python/test_rolling_restart.py, which describes it, from the SDK with its default settings.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

var (
	next     atomic.Int64
	stopping atomic.Bool
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func send(sender *azservicebus.Sender) {
	for !stopping.Load() {
		body := fmt.Append(nil, next.Add(1))
		check(sender.SendMessage(context.Background(), &azservicebus.Message{Body: body}, nil))
		fmt.Printf("sent %s\n", body)
		time.Sleep(20 * time.Millisecond)
	}
}

func receive(receiver *azservicebus.Receiver) {
	for {
		messages, err := receiver.ReceiveMessages(context.Background(), 10, nil)
		check(err)
		for _, message := range messages {
			check(receiver.CompleteMessage(context.Background(), message, nil))
			fmt.Printf("completed %s\n", message.Body)
		}
	}
}

func main() {
	client, err := azservicebus.NewClientFromConnectionString(os.Args[1], nil)
	check(err)
	sender, err := client.NewSender(os.Args[2], nil)
	check(err)
	receiver, err := client.NewReceiverForQueue(os.Args[2], nil)
	check(err)

	var senders sync.WaitGroup
	for range 2 {
		senders.Add(1)
		go func() {
			defer senders.Done()
			send(sender)
		}()
	}
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		check(err)
		stopping.Store(true)
		senders.Wait()
		fmt.Println("stopped")
	}()
	receive(receiver)
}
