package sdk

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
)

var withSessions = admin.QueueProperties{RequiresSession: to.Ptr(true)}

func inSession(id, body string) *bus.Message {
	return &bus.Message{Body: []byte(body), SessionID: &id}
}

func (f *fixture) accept(queue, id string) *bus.SessionReceiver {
	session, err := f.client.AcceptSessionForQueue(f.ctx, queue, id, nil)
	f.NoError(err)
	return session
}

func TestANamedSessionIsExclusiveAndOrdered(t *testing.T) {
	f := start(t)
	queue := f.queue(withSessions)
	f.send(queue, inSession("a", "1"), inSession("b", "other"), inSession("a", "2"))
	session := f.accept(queue, "a")
	_, err := f.client.AcceptSessionForQueue(f.ctx, queue, "a", nil)
	f.hasCondition(err, "com.microsoft:session-cannot-be-locked")

	f.Equal([]string{"1", "2"}, bodies(f.peekAll(session)))
	f.NoError(session.AbandonMessage(f.ctx, f.receiveOne(session), nil))
	messages := f.receive(session, 2)
	f.Equal([]string{"1", "2"}, bodies(messages))
	f.NoError(session.CompleteMessage(f.ctx, messages[0], nil))
	f.NoError(session.Close(f.ctx))

	unsettled := f.receiveOne(f.accept(queue, "a"))
	f.Equal("2", string(unsettled.Body))
	f.EqualValues(1, unsettled.DeliveryCount)
}

func TestEachNextSessionIsAnotherOne(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{RequiresSession: to.Ptr(true), EnablePartitioning: to.Ptr(true)})
	f.send(queue, inSession("a", "a"), inSession("b", "b"), inSession("c", "c"))
	var accepted []string
	for range 3 {
		session, err := f.client.AcceptNextSessionForQueue(f.ctx, queue, nil)
		f.NoError(err)
		f.Equal(session.SessionID(), string(f.receiveOne(session).Body))
		accepted = append(accepted, session.SessionID())
	}
	f.ElementsMatch([]string{"a", "b", "c"}, accepted)
}

func TestTheEmptyTextNamesASession(t *testing.T) {
	f := start(t)
	queue := f.queue(withSessions)
	f.send(queue, inSession("", "blank"), inSession("a", "other"))
	named := f.accept(queue, "")
	f.NoError(named.SetSessionState(f.ctx, []byte("state"), nil))
	f.Equal([]string{"blank"}, bodies(f.peekAll(named)))
	f.NoError(named.Close(f.ctx))

	f.accept(queue, "a")
	next, err := f.client.AcceptNextSessionForQueue(f.ctx, queue, nil)
	f.NoError(err)
	f.Empty(next.SessionID())
	f.Equal(to.Ptr(""), f.receiveOne(next).SessionID)
}

func TestSessionStateOutlivesItsReceiver(t *testing.T) {
	f := start(t)
	queue := f.queue(withSessions)
	var previous []byte
	for _, next := range [][]byte{{0, 0xff}, nil, {1}} {
		session := f.accept(queue, "a")
		state, err := session.GetSessionState(f.ctx, nil)
		f.NoError(err)
		f.Equal(previous, state)
		f.NoError(session.SetSessionState(f.ctx, next, nil))
		f.NoError(session.Close(f.ctx))
		previous = next
	}
}

func TestASessionLockIsRenewed(t *testing.T) {
	f := start(t)
	session := f.accept(f.queue(withSessions), "a")
	for first := session.LockedUntil(); !session.LockedUntil().After(first); {
		f.NoError(session.RenewSessionLock(f.ctx, nil))
	}
}

func TestALapsedSessionGoesToTheNextReceiver(t *testing.T) {
	f := start(t)
	queue := f.queue(admin.QueueProperties{RequiresSession: to.Ptr(true), LockDuration: to.Ptr("PT5S")})
	f.send(queue, inSession("a", "1"))
	first := f.accept(queue, "a")
	f.receiveOne(first)

	second, err := f.client.AcceptNextSessionForQueue(f.ctx, queue, nil)
	f.NoError(err)
	f.EqualValues(2, f.receiveOne(second).DeliveryCount)
	f.hasCode(first.RenewSessionLock(f.ctx, nil), bus.CodeLockLost)
}

// The SDK names no session in these requests, only its link.
func TestDeferralAndDeadLetteringInASubscriptionsSession(t *testing.T) {
	f := start(t)
	topic := f.topic(admin.TopicProperties{})
	f.subscribe(topic, "s", admin.SubscriptionProperties{RequiresSession: to.Ptr(true)})
	f.send(topic, inSession("a", "1"))
	session, err := f.client.AcceptNextSessionForSubscription(f.ctx, topic, "s", nil)
	f.NoError(err)
	message := f.receiveOne(session)
	f.NoError(session.DeferMessage(f.ctx, message, nil))

	deferred, err := session.ReceiveDeferredMessages(f.ctx, []int64{*message.SequenceNumber}, nil)
	f.NoError(err)
	f.NoError(session.DeadLetterMessage(f.ctx, deferred[0], nil))
	f.Empty(f.peekAll(session))
	f.Equal("a", *f.receiveOne(f.subscriber(topic, "s", deadLetters)).SessionID)
}

func TestSessionsAreRequiredOrRefused(t *testing.T) {
	f := start(t)
	queue := f.queue(withSessions)
	f.hasCondition(f.sender(queue).SendMessage(f.ctx, text("no session"), nil), "amqp:not-allowed")
	_, err := f.receiver(queue, nil).ReceiveMessages(f.ctx, 1, nil)
	f.hasCondition(err, "amqp:not-allowed")
	_, err = f.client.AcceptSessionForQueue(f.ctx, f.queue(admin.QueueProperties{}), "a", nil)
	f.hasCondition(err, "amqp:not-allowed")
}
