package sdk

import (
	"bytes"
	"crypto/rand"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
)

func TestAMessageOfAHundredMegabytes(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{
		MaxMessageSizeInKilobytes: to.Ptr[int64](102400),
		LockDuration:              to.Ptr("PT5M"),
	})
	sender, receiver := f.sender(queue), f.receiver(queue, nil)
	body := make([]byte, 100<<20)
	_, err := rand.Read(body)
	f.NoError(err)
	f.ErrorIs(sender.SendMessage(f.ctx, &bus.Message{Body: body}, nil), bus.ErrMessageTooLarge)

	body = body[1024:]
	f.NoError(sender.SendMessage(f.ctx, &bus.Message{Body: body}, nil))
	message := f.receiveOne(receiver)
	f.True(bytes.Equal(body, message.Body))
	f.NoError(receiver.CompleteMessage(f.ctx, message, nil))

	body = body[:2<<20]
	_, err = sender.ScheduleMessages(f.ctx, []*bus.Message{{Body: body}}, time.Now().Add(time.Hour), nil)
	f.NoError(err)
	f.True(bytes.Equal(body, f.peekAll(receiver)[0].Body))
}
