package sdk

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
)

func TestAMessageArrivesAsItWasSent(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{})
	sent := &bus.Message{
		Body:             bytes.Repeat([]byte{0, 0xff, 'a'}, 100_000),
		MessageID:        to.Ptr("id"),
		CorrelationID:    to.Ptr("correlation"),
		ContentType:      to.Ptr("application/octet-stream"),
		Subject:          to.Ptr("größe"),
		To:               to.Ptr("to"),
		ReplyTo:          to.Ptr("replies"),
		ReplyToSessionID: to.Ptr("reply-session"),
		SessionID:        to.Ptr("key"),
		PartitionKey:     to.Ptr("key"),
		TimeToLive:       to.Ptr(time.Hour),
		ApplicationProperties: map[string]any{
			"text": "é", "small": int32(-1), "large": int64(1) << 40, "real": 0.5, "flag": true, "bytes": []byte{0xff},
		},
	}
	f.send(queue, sent)

	message := f.receiveOne(f.receiver(queue, nil))
	f.Equal(sent, message.Message())
	f.EqualValues(1, *message.SequenceNumber)
	f.EqualValues(1, message.DeliveryCount)
	f.Equal(bus.MessageStateActive, message.State)
	f.Equal(time.Hour, message.ExpiresAt.Sub(*message.EnqueuedTime))
	f.True(message.LockedUntil.After(*message.EnqueuedTime))
}

func TestValueAndSequenceBodies(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{})
	sender, receiver := f.sender(queue), f.receiver(queue, deleting)
	for _, body := range []bus.AMQPAnnotatedMessageBody{{Value: "text"}, {Sequence: [][]any{{"a", int64(1)}, {true}}}} {
		f.NoError(sender.SendAMQPAnnotatedMessage(f.ctx, &bus.AMQPAnnotatedMessage{Body: body}, nil))
		f.Equal(body, f.receiveOne(receiver).RawAMQPMessage.Body)
	}
}

func TestAFullBatchIsPeekedAndThenReceivedAndDeletedInOrder(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{})
	sender := f.sender(queue)
	batch, err := sender.NewMessageBatch(f.ctx, nil)
	f.NoError(err)
	var sent []string
	for {
		body := fmt.Sprintf("%8000d", len(sent))
		if err := batch.AddMessage(text(body), nil); err != nil {
			f.ErrorIs(err, bus.ErrMessageTooLarge)
			break
		}
		sent = append(sent, body)
	}
	f.Greater(batch.NumBytes(), uint64(1_000_000))
	f.NoError(sender.SendMessageBatch(f.ctx, batch, nil))

	receiver := f.receiver(queue, deleting)
	f.Equal(sent, bodies(f.peekAll(receiver)))
	f.Equal(sent, bodies(f.receive(receiver, len(sent))))
	f.Empty(f.peekAll(receiver))
}

// The SDK settles on the link, but through $management once the receiver has lost the message's link.
func TestEverySettlement(t *testing.T) {
	for _, way := range []string{"link", "management"} {
		t.Run(way, func(t *testing.T) {
			f := start(t)
			queue := f.queue(admin.QueueProperties{})
			f.send(queue, text("complete"), text("abandon"), text("defer"), text("dead-letter"))
			receiver := f.receiver(queue, nil)
			messages := f.receive(receiver, 4)
			if way == "management" {
				f.NoError(receiver.Close(f.ctx))
				receiver = f.receiver(queue, nil)
			}
			note := map[string]any{"note": "seen"}
			f.NoError(receiver.CompleteMessage(f.ctx, messages[0], nil))
			f.NoError(receiver.AbandonMessage(f.ctx, messages[1], &bus.AbandonMessageOptions{PropertiesToModify: note}))
			f.NoError(receiver.DeferMessage(f.ctx, messages[2], &bus.DeferMessageOptions{PropertiesToModify: note}))
			f.NoError(receiver.DeadLetterMessage(f.ctx, messages[3], &bus.DeadLetterOptions{
				Reason: to.Ptr("reason"), ErrorDescription: to.Ptr("description"), PropertiesToModify: note,
			}))

			left := f.peekAll(receiver)
			f.Equal([]string{"abandon", "defer"}, bodies(left))
			f.Equal(bus.MessageStateDeferred, left[1].State)
			f.Equal(note, left[1].ApplicationProperties)
			again := f.receiveOne(receiver)
			f.EqualValues(2, again.DeliveryCount)
			f.Equal(note, again.ApplicationProperties)
			dead := f.receiveOne(f.receiver(queue, deadLetters))
			f.Equal("reason", *dead.DeadLetterReason)
			f.Equal("description", *dead.DeadLetterErrorDescription)
			f.Equal("seen", dead.ApplicationProperties["note"])
		})
	}
}

func TestDeferredMessagesAreFetchedByNumberInBothModes(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{})
	f.send(queue, text("locked"), text("deleted"))
	receiver := f.receiver(queue, nil)
	for _, message := range f.receive(receiver, 2) {
		f.NoError(receiver.DeferMessage(f.ctx, message, nil))
	}

	locked, err := receiver.ReceiveDeferredMessages(f.ctx, []int64{1}, nil)
	f.NoError(err)
	f.Equal([]string{"locked"}, bodies(locked))
	f.NoError(receiver.RenewMessageLock(f.ctx, locked[0], nil))
	f.NoError(receiver.CompleteMessage(f.ctx, locked[0], nil))
	deleted, err := f.receiver(queue, deleting).ReceiveDeferredMessages(f.ctx, []int64{2}, nil)
	f.NoError(err)
	f.Equal([]string{"deleted"}, bodies(deleted))
	f.Empty(f.peekAll(receiver))

	_, err = receiver.ReceiveDeferredMessages(f.ctx, []int64{1}, nil)
	f.hasCode(err, bus.CodeNotFound)
}

func TestALockIsRenewed(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{})
	f.send(queue, text("a"))
	receiver := f.receiver(queue, nil)
	message := f.receiveOne(receiver)
	for first := *message.LockedUntil; !message.LockedUntil.After(first); {
		f.NoError(receiver.RenewMessageLock(f.ctx, message, nil))
	}
	f.NoError(receiver.CompleteMessage(f.ctx, message, nil))
}

func TestALapsedLockIsLostAndCounts(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{LockDuration: to.Ptr("PT5S"), MaxDeliveryCount: to.Ptr[int32](1)})
	f.send(queue, text("a"))
	receiver := f.receiver(queue, nil)
	message := f.receiveOne(receiver)

	dead := f.receiveOne(f.receiver(queue, deadLetters))
	f.Equal("MaxDeliveryCountExceeded", *dead.DeadLetterReason)
	f.hasCode(receiver.RenewMessageLock(f.ctx, message, nil), bus.CodeLockLost)
	f.hasCode(receiver.CompleteMessage(f.ctx, message, nil), bus.CodeLockLost)
}

func TestAnExpiredMessageIsDeadLettered(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{DeadLetteringOnMessageExpiration: to.Ptr(true)})
	f.send(queue, &bus.Message{Body: []byte("brief"), TimeToLive: to.Ptr(time.Second)}, text("lasting"))
	receiver := f.receiver(queue, deadLetters)
	dead := f.receiveOne(receiver)
	f.Equal("TTLExpiredException", *dead.DeadLetterReason)
	f.NoError(receiver.CompleteMessage(f.ctx, dead, nil))
	f.Empty(f.peekAll(receiver))
	f.Equal([]string{"lasting"}, bodies(f.peekAll(f.receiver(queue, nil))))
}

func TestSchedulingAndCancelling(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{})
	sender, receiver := f.sender(queue), f.receiver(queue, deleting)
	later := time.Now().Add(time.Hour).Truncate(time.Second)
	numbers, err := sender.ScheduleMessages(f.ctx, []*bus.Message{text("cancelled"), text("kept")}, later, nil)
	f.NoError(err)
	f.NoError(sender.CancelScheduledMessages(f.ctx, numbers[:1], nil))
	soon := time.Now().Add(2 * time.Second).Truncate(time.Millisecond)
	f.send(queue, &bus.Message{Body: []byte("soon"), ScheduledEnqueueTime: &soon})

	due := f.receiveOne(receiver)
	f.Equal("soon", string(due.Body))
	f.False(due.EnqueuedTime.Before(soon))
	left := f.peekAll(receiver)
	f.Equal([]string{"kept"}, bodies(left))
	f.Equal(numbers[1], *left[0].SequenceNumber)
	f.Equal(bus.MessageStateScheduled, left[0].State)
	f.True(later.Equal(*left[0].ScheduledEnqueueTime))
}

func TestADuplicateIsAcceptedAndDropped(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{RequiresDuplicateDetection: to.Ptr(true)})
	id := to.Ptr("same")
	f.send(queue, &bus.Message{Body: []byte("first"), MessageID: id}, &bus.Message{Body: []byte("again"), MessageID: id})
	f.Equal([]string{"first"}, bodies(f.peekAll(f.receiver(queue, nil))))
}

func TestAPartitionedQueueKeepsAKeyTogether(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{EnablePartitioning: to.Ptr(true)})
	var sent []*bus.Message
	for number := range 32 {
		sent = append(sent, &bus.Message{Body: fmt.Append(nil, number/8), PartitionKey: to.Ptr(fmt.Sprint("key-", number%8))})
	}
	f.send(queue, sent...)

	receiver := f.receiver(queue, nil)
	f.Len(f.peekAll(receiver), len(sent))
	byKey, used := map[string][]*bus.ReceivedMessage{}, map[int64]bool{}
	for _, message := range f.receive(receiver, len(sent)) {
		key := *message.PartitionKey
		byKey[key] = append(byKey[key], message)
		used[*message.SequenceNumber>>48] = true
		f.Equal(*byKey[key][0].SequenceNumber>>48, *message.SequenceNumber>>48)
		f.NoError(receiver.CompleteMessage(f.ctx, message, nil))
	}
	f.Greater(len(used), 1)
	for _, messages := range byKey {
		f.Equal([]string{"0", "1", "2", "3"}, bodies(messages))
	}
	f.Empty(f.peekAll(receiver))
}

func TestRefusals(t *testing.T) {
	f := start(t)
	f.hasCondition(f.sender("missing").SendMessage(f.ctx, text("a"), nil), "amqp:not-found")
	_, err := f.receiver("missing", nil).ReceiveMessages(f.ctx, 1, nil)
	f.hasCondition(err, "amqp:not-found")

	disabled := f.queue(admin.QueueProperties{Status: to.Ptr(admin.EntityStatusSendDisabled)})
	f.hasCondition(f.sender(disabled).SendMessage(f.ctx, text("a"), nil), "com.microsoft:entity-disabled")

	queue := f.queue(admin.QueueProperties{})
	sender := f.sender(queue)
	f.ErrorIs(sender.SendMessage(f.ctx, &bus.Message{Body: make([]byte, 1<<20)}, nil), bus.ErrMessageTooLarge)
	f.NoError(sender.SendMessage(f.ctx, text("small"), nil))
	f.Equal([]string{"small"}, bodies(f.peekAll(f.receiver(queue, nil))))

	f.use(strings.Replace(cluster.ConnectionString, "SharedAccessKey=", "SharedAccessKey=wrong", 1))
	f.hasCode(f.sender(queue).SendMessage(f.ctx, text("a"), nil), bus.CodeUnauthorizedAccess)
}

func TestALockOutlivesTheClientsNode(t *testing.T) {
	f := startAlone(t)
	doomed, survivor := cluster.Nodes[0], cluster.Nodes[1]
	queue := f.queue(admin.QueueProperties{})
	f.send(queue, text("a"))
	client, err := bus.NewClientFromConnectionString(doomed.ConnectionString, nil)
	f.NoError(err)
	defer client.Close(f.ctx)
	holder, err := client.NewReceiverForQueue(queue, nil)
	f.NoError(err)
	token := f.receiveOne(holder).LockToken
	f.call(map[string]any{"method": "kill", "node": doomed.ID}, nil)
	defer f.call(map[string]any{"method": "restart_killed"}, nil)

	// Given the message itself, the SDK would keep trying the dead connection.
	f.use(survivor.ConnectionString)
	receiver := f.receiver(queue, nil)
	f.NoError(receiver.CompleteMessage(f.ctx, &bus.ReceivedMessage{LockToken: token}, nil))
	f.Empty(f.peekAll(receiver))
}

func TestTLS(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{})
	secure := strings.Replace(cluster.ConnectionString, ";UseDevelopmentEmulator=true", "", 1)
	f.client = f.connect(secure, bus.ClientOptions{TLSConfig: f.trust()})
	f.send(queue, text("secret"))
	f.Equal("secret", string(f.receiveOne(f.receiver(queue, deleting)).Body))
}

func TestTheExample(t *testing.T) {
	f := start(t)
	_, err := f.admin.CreateQueue(f.ctx, "demo", nil)
	f.NoError(err)
	example := exec.CommandContext(f.ctx, "go", "run", "-C", "../../../examples/go", ".")
	example.Env = append(os.Environ(), "SERVICEBUS_CONNECTION_STRING="+cluster.ConnectionString)
	example.Stderr = os.Stderr
	output, err := example.Output()
	f.NoError(err)
	f.Equal("sent     Hello from Go\nreceived Hello from Go\n", string(output))
	f.Empty(f.peekAll(f.receiver("demo", nil)))
}
