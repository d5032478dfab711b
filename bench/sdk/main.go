// The benchmark's load through the official Go SDK: it sends, receives and completes numbered messages on loopback,
// and prints a report like that of the generator in ../load. It exits with 1 if a message is lost or changed.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

const (
	bodyBytes   = 1024
	numberBytes = 8
	receiveMax  = 500
	completers  = 500
	// Receiving is more work for the SDK than sending, which would otherwise run ever further ahead.
	unfinishedMax = 5000
	patience      = 30 * time.Second
)

var (
	port     = flag.Int("port", 5672, "of a node on this machine")
	user     = flag.String("user", "", "a key's name")
	password = flag.String("password", "", "the key")
	address  = flag.String("address", "", "an empty queue")
	senders  = flag.Int("senders", 200, "sends in flight")
	batch    = flag.Int("batch", 1, "messages in each send")
	duration = flag.Duration("duration", 10*time.Second, "how long to send")
)

type load struct {
	noise      []byte
	numbers    atomic.Uint64
	unfinished chan struct{} // a token for each message from before its send until it is completed
	reserving  sync.Mutex    // so that senders never each hold a part of the tokens that they need
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (l *load) newMessage() *azservicebus.Message {
	body := binary.BigEndian.AppendUint64(make([]byte, 0, bodyBytes), l.numbers.Add(1))
	return &azservicebus.Message{Body: append(body, l.noise...)}
}

func (l *load) reserve(count int) {
	l.reserving.Lock()
	defer l.reserving.Unlock()
	for range count {
		l.unfinished <- struct{}{}
	}
}

func (l *load) send(ctx context.Context, sender *azservicebus.Sender) error {
	l.reserve(*batch)
	if *batch == 1 {
		return sender.SendMessage(ctx, l.newMessage(), nil)
	}
	messages := must(sender.NewMessageBatch(ctx, nil))
	for range *batch {
		check(messages.AddMessage(l.newMessage(), nil))
	}
	return sender.SendMessageBatch(ctx, messages, nil)
}

// receive runs until ctx ends, and returns how many distinct messages came and how many repeats.
func (l *load) receive(ctx context.Context, receiver *azservicebus.Receiver) (received, duplicates int) {
	arrivals := make(chan *azservicebus.ReceivedMessage, receiveMax)
	defer close(arrivals)
	for range completers {
		go func() {
			for message := range arrivals {
				check(receiver.CompleteMessage(context.Background(), message, nil))
				<-l.unfinished
			}
		}()
	}
	seen := map[uint64]bool{}
	for {
		messages, err := receiver.ReceiveMessages(ctx, receiveMax, nil)
		if ctx.Err() != nil {
			return len(seen), duplicates
		}
		check(err)
		for _, message := range messages {
			if len(message.Body) != bodyBytes || !bytes.Equal(message.Body[numberBytes:], l.noise) {
				log.Fatalf("message %d is not as it was sent", *message.SequenceNumber)
			}
			number := binary.BigEndian.Uint64(message.Body)
			if seen[number] {
				duplicates++
			}
			seen[number] = true
			arrivals <- message
		}
	}
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *address == "" || *senders < 1 || *batch < 1 || *batch > unfinishedMax {
		log.Fatal("give --address, at least one of --senders, and a --batch from 1 to ", unfinishedMax)
	}
	client := must(azservicebus.NewClientFromConnectionString(
		fmt.Sprintf("Endpoint=sb://localhost:%d;SharedAccessKeyName=%s;SharedAccessKey=%s;UseDevelopmentEmulator=true",
			*port, *user, *password),
		&azservicebus.ClientOptions{RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}}))
	sender, receiver := must(client.NewSender(*address, nil)), must(client.NewReceiverForQueue(*address, nil))
	l := &load{noise: make([]byte, bodyBytes-numberBytes), unfinished: make(chan struct{}, unfinishedMax)}
	must(rand.Read(l.noise))
	time.AfterFunc(*duration+patience, func() { log.Fatalf("%d messages never arrived", len(l.unfinished)) })

	// The SDK opens its links when they are first used.
	ctx, finish := context.WithCancel(context.Background())
	must(sender.NewMessageBatch(ctx, nil))
	must(receiver.PeekMessages(ctx, 1, nil))

	started := time.Now()
	var sending sync.WaitGroup
	for range *senders {
		sending.Add(1)
		go func() {
			defer sending.Done()
			for time.Since(started) < *duration {
				check(l.send(ctx, sender))
			}
		}()
	}
	go func() {
		sending.Wait()
		l.reserve(unfinishedMax)
		finish()
	}()
	received, duplicates := l.receive(ctx, receiver)
	seconds, acked := time.Since(started).Seconds(), int(l.numbers.Load())

	check(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"msgs_per_s": float64(received) / seconds, "seconds": seconds,
		"acked": acked, "received": received, "lost": acked - received, "duplicates": duplicates,
	}))
	check(client.Close(context.Background()))
	if received != acked {
		os.Exit(1)
	}
}
