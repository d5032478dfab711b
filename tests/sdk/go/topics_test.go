package sdk

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
)

func TestEachSubscriptionGetsWhatItsRuleSelects(t *testing.T) {
	f := start(t)
	topic := f.topic(admin.TopicProperties{})
	f.subscribe(topic, "all", admin.SubscriptionProperties{})
	for name, rule := range map[string]admin.RuleProperties{
		"none": {Filter: &admin.FalseFilter{}},
		"red":  {Filter: &admin.CorrelationFilter{Subject: to.Ptr("red"), ApplicationProperties: map[string]any{"size": 1}}},
		"large": {
			Filter: &admin.SQLFilter{Expression: "size > @least", Parameters: map[string]any{"@least": 5}},
			Action: &admin.SQLAction{Expression: "SET size = size * 2; SET sys.Label = @label", Parameters: map[string]any{"@label": "big"}},
		},
	} {
		rule.Name = name
		f.subscribe(topic, name, admin.SubscriptionProperties{DefaultRule: &rule})
	}
	f.send(topic,
		&bus.Message{Body: []byte("1"), Subject: to.Ptr("red"), ApplicationProperties: map[string]any{"size": 1}},
		&bus.Message{Body: []byte("9"), Subject: to.Ptr("red"), ApplicationProperties: map[string]any{"size": 9}})

	for name, expected := range map[string][]string{"all": {"1", "9"}, "none": nil, "red": {"1"}, "large": {"9"}} {
		f.Equal(expected, bodies(f.peekAll(f.subscriber(topic, name, nil))), name)
	}
	changed := f.receiveOne(f.subscriber(topic, "large", nil))
	f.Equal(map[string]any{"size": int64(18), "RuleName": "large"}, changed.ApplicationProperties)
	f.Equal("big", *changed.Subject)
}

func TestARuleMovesAMessageToTheSessionWithTheEmptyID(t *testing.T) {
	f := start(t)
	topic := f.topic(admin.TopicProperties{})
	rule := admin.RuleProperties{Name: "r", Filter: &admin.TrueFilter{}, Action: &admin.SQLAction{Expression: "SET sys.SessionId = ''"}}
	f.subscribe(topic, "s", admin.SubscriptionProperties{RequiresSession: to.Ptr(true), DefaultRule: &rule})
	f.send(topic, text("moved"))
	session, err := f.client.AcceptSessionForSubscription(f.ctx, topic, "s", "", nil)
	f.NoError(err)
	f.Equal([]string{"moved"}, bodies(f.peekAll(session)))
}

func TestMessagesAndDeadLettersAreForwarded(t *testing.T) {
	f := start(t)
	failures := f.queue(admin.QueueProperties{})
	input := f.queue(admin.QueueProperties{ForwardDeadLetteredMessagesTo: to.Ptr("sb://localhost/" + failures)})
	topic := f.topic(admin.TopicProperties{})
	f.subscribe(topic, "s", admin.SubscriptionProperties{ForwardTo: to.Ptr("sb://localhost/" + input)})
	f.send(topic, text("a"))

	receiver := f.receiver(input, nil)
	f.NoError(receiver.DeadLetterMessage(f.ctx, f.receiveOne(receiver), &bus.DeadLetterOptions{Reason: to.Ptr("bad")}))
	dead := f.receiveOne(f.receiver(failures, nil))
	f.Equal("bad", *dead.DeadLetterReason)
	f.Equal(input, *dead.DeadLetterSource)
	f.Empty(f.peekAll(f.receiver(input, deadLetters)))
	f.Empty(f.peekAll(f.receiver(input, &bus.ReceiverOptions{SubQueue: bus.SubQueueTransfer})))
}
