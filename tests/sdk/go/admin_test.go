package sdk

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
)

const awkwardText = `<a href="x">&amp; é</a>`

func TestTheLifeOfAQueue(t *testing.T) {
	f := start(t)
	properties := admin.QueueProperties{
		LockDuration:                        to.Ptr("PT45S"),
		MaxSizeInMegabytes:                  to.Ptr[int32](2048),
		RequiresDuplicateDetection:          to.Ptr(true),
		RequiresSession:                     to.Ptr(true),
		DefaultMessageTimeToLive:            to.Ptr("P2D"),
		DeadLetteringOnMessageExpiration:    to.Ptr(true),
		DuplicateDetectionHistoryTimeWindow: to.Ptr("PT1M"),
		MaxDeliveryCount:                    to.Ptr[int32](3),
		EnableBatchedOperations:             to.Ptr(false),
		Status:                              to.Ptr(admin.EntityStatusReceiveDisabled),
		AutoDeleteOnIdle:                    to.Ptr("PT1H"),
		EnablePartitioning:                  to.Ptr(false),
		UserMetadata:                        to.Ptr(awkwardText),
		MaxMessageSizeInKilobytes:           to.Ptr[int64](1024),
	}
	queue := f.queue(properties)
	found, err := f.admin.GetQueue(f.ctx, queue, nil)
	f.NoError(err)
	f.Equal(properties, found.QueueProperties)
	_, err = f.admin.CreateQueue(f.ctx, queue, nil)
	f.hasStatus(err, http.StatusConflict)

	properties.MaxDeliveryCount = to.Ptr[int32](4)
	updated, err := f.admin.UpdateQueue(f.ctx, queue, properties, nil)
	f.NoError(err)
	f.Equal(properties, updated.QueueProperties)
	properties.RequiresSession = to.Ptr(false)
	_, err = f.admin.UpdateQueue(f.ctx, queue, properties, nil)
	f.hasStatus(err, http.StatusBadRequest)

	_, err = f.admin.DeleteQueue(f.ctx, queue, nil)
	f.NoError(err)
	found, err = f.admin.GetQueue(f.ctx, queue, nil)
	f.NoError(err)
	f.Nil(found)
	_, err = f.admin.DeleteQueue(f.ctx, queue, nil)
	f.hasStatus(err, http.StatusNotFound)
}

func TestTheLifeOfATopicAndASubscription(t *testing.T) {
	f := start(t)
	topic := f.topic(admin.TopicProperties{DefaultMessageTimeToLive: to.Ptr("PT1H")})
	f.subscribe(topic, "s", admin.SubscriptionProperties{LockDuration: to.Ptr("PT2M")})

	foundTopic, err := f.admin.GetTopic(f.ctx, topic, nil)
	f.NoError(err)
	f.Equal("PT1H", *foundTopic.DefaultMessageTimeToLive)
	foundTopic.UserMetadata = to.Ptr(awkwardText)
	updatedTopic, err := f.admin.UpdateTopic(f.ctx, topic, foundTopic.TopicProperties, nil)
	f.NoError(err)
	f.Equal(foundTopic.TopicProperties, updatedTopic.TopicProperties)

	found, err := f.admin.GetSubscription(f.ctx, topic, "s", nil)
	f.NoError(err)
	f.Equal("PT2M", *found.LockDuration)
	found.MaxDeliveryCount = to.Ptr[int32](2)
	updated, err := f.admin.UpdateSubscription(f.ctx, topic, "s", found.SubscriptionProperties, nil)
	f.NoError(err)
	f.Equal(found.SubscriptionProperties, updated.SubscriptionProperties)

	_, err = f.admin.DeleteSubscription(f.ctx, topic, "s", nil)
	f.NoError(err)
	found, err = f.admin.GetSubscription(f.ctx, topic, "s", nil)
	f.NoError(err)
	f.Nil(found)
	_, err = f.admin.DeleteTopic(f.ctx, topic, nil)
	f.NoError(err)
	foundTopic, err = f.admin.GetTopic(f.ctx, topic, nil)
	f.NoError(err)
	f.Nil(foundTopic)
}

func TestTheLifeOfARule(t *testing.T) {
	f := start(t)
	topic := f.topic(admin.TopicProperties{})
	f.subscribe(topic, "s", admin.SubscriptionProperties{})
	values := map[string]any{
		"@text": awkwardText, "@number": int64(7), "@real": 0.5, "@flag": true, "@time": time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
	}
	rule := admin.RuleProperties{
		Name:   "r",
		Filter: &admin.SQLFilter{Expression: "a < @number AND b <> '&' OR c = @text OR c = @real OR c = @flag OR c = @time", Parameters: values},
		Action: &admin.SQLAction{Expression: "SET c = @text SET d = 1", Parameters: map[string]any{"@text": awkwardText}},
	}
	_, err := f.admin.CreateRule(f.ctx, topic, "s", &admin.CreateRuleOptions{Name: &rule.Name, Filter: rule.Filter, Action: rule.Action})
	f.NoError(err)
	found, err := f.admin.GetRule(f.ctx, topic, "s", "r", nil)
	f.NoError(err)
	f.Equal(rule, found.RuleProperties)

	rule = admin.RuleProperties{Name: "r", Filter: &admin.CorrelationFilter{To: to.Ptr(awkwardText), ApplicationProperties: values}}
	_, err = f.admin.UpdateRule(f.ctx, topic, "s", rule)
	f.NoError(err)
	_, err = f.admin.CreateRule(f.ctx, topic, "s", &admin.CreateRuleOptions{Name: to.Ptr("bad"), Filter: &admin.SQLFilter{Expression: "a = "}})
	f.hasStatus(err, http.StatusBadRequest)
	f.Equal([][]admin.RuleProperties{{{Name: "$Default", Filter: &admin.TrueFilter{}}}, {rule}},
		pages(f, f.admin.NewListRulesPager(topic, "s", &admin.ListRulesOptions{MaxPageSize: 1}),
			func(page admin.ListRulesResponse) []admin.RuleProperties { return page.Rules }))

	_, err = f.admin.DeleteRule(f.ctx, topic, "s", "r", nil)
	f.NoError(err)
	found, err = f.admin.GetRule(f.ctx, topic, "s", "r", nil)
	f.NoError(err)
	f.Nil(found)
}

// pages leaves out the empty page with which a listing may end.
func pages[Page, Item any](f *fixture, pager *runtime.Pager[Page], itemsOf func(Page) []Item) (all [][]Item) {
	for pager.More() {
		page, err := pager.NextPage(f.ctx)
		f.NoError(err)
		if items := itemsOf(page); len(items) > 0 {
			all = append(all, items)
		}
	}
	return all
}

func TestANamespaceIsListedInPages(t *testing.T) {
	f := start(t)
	namespace := f.useNewNamespace()
	properties, err := f.admin.GetNamespaceProperties(f.ctx, nil)
	f.NoError(err)
	f.Equal(namespace, properties.Name)
	for _, name := range []string{"a", "b", "c"} {
		_, err = f.admin.CreateQueue(f.ctx, "q/"+name, nil)
		f.NoError(err)
		_, err = f.admin.CreateTopic(f.ctx, "t"+name, nil)
		f.NoError(err)
		f.subscribe("ta", name, admin.SubscriptionProperties{})
	}

	f.Equal([][]string{{"q/a", "q/b"}, {"q/c"}},
		pages(f, f.admin.NewListQueuesPager(&admin.ListQueuesOptions{MaxPageSize: 2}),
			func(page admin.ListQueuesResponse) (names []string) {
				for _, queue := range page.Queues {
					names = append(names, queue.QueueName)
				}
				return names
			}))
	f.Equal([][]string{{"ta", "tb"}, {"tc"}},
		pages(f, f.admin.NewListTopicsPager(&admin.ListTopicsOptions{MaxPageSize: 2}),
			func(page admin.ListTopicsResponse) (names []string) {
				for _, topic := range page.Topics {
					names = append(names, topic.TopicName)
				}
				return names
			}))
	f.Equal([][]string{{"a", "b"}, {"c"}},
		pages(f, f.admin.NewListSubscriptionsPager("ta", &admin.ListSubscriptionsOptions{MaxPageSize: 2}),
			func(page admin.ListSubscriptionsResponse) (names []string) {
				for _, subscription := range page.Subscriptions {
					names = append(names, subscription.SubscriptionName)
				}
				return names
			}))
}

// fill leaves two active messages, a dead letter and a scheduled message.
func (f *fixture) fill(entity string, receiver *bus.Receiver) {
	later := &bus.Message{ScheduledEnqueueTime: to.Ptr(time.Now().Add(time.Hour))}
	f.send(entity, text("a"), text("b"), text("c"), later)
	f.NoError(receiver.DeadLetterMessage(f.ctx, f.receiveOne(receiver), nil))
}

func TestAQueuesRuntimeProperties(t *testing.T) {
	f := start(t)
	f.useNewNamespace()
	queue := f.queue(admin.QueueProperties{})
	f.fill(queue, f.receiver(queue, nil))

	one, err := f.admin.GetQueueRuntimeProperties(f.ctx, queue, nil)
	f.NoError(err)
	listed, err := f.admin.NewListQueuesRuntimePropertiesPager(nil).NextPage(f.ctx)
	f.NoError(err)
	for _, found := range []admin.QueueRuntimeProperties{one.QueueRuntimeProperties, listed.QueueRuntimeProperties[0].QueueRuntimeProperties} {
		f.Equal([]int32{2, 1, 1}, []int32{found.ActiveMessageCount, found.DeadLetterMessageCount, found.ScheduledMessageCount})
		f.EqualValues(4, found.TotalMessageCount)
		f.Positive(found.SizeInBytes)
		f.WithinDuration(time.Now(), found.CreatedAt, patience)
	}
}

func TestATopicsRuntimeProperties(t *testing.T) {
	f := start(t)
	f.useNewNamespace()
	topic := f.topic(admin.TopicProperties{})
	f.subscribe(topic, "s", admin.SubscriptionProperties{})
	f.fill(topic, f.subscriber(topic, "s", nil))

	one, err := f.admin.GetTopicRuntimeProperties(f.ctx, topic, nil)
	f.NoError(err)
	f.Equal([]int32{1, 1}, []int32{one.SubscriptionCount, one.ScheduledMessageCount})
	listed, err := f.admin.NewListTopicsRuntimePropertiesPager(nil).NextPage(f.ctx)
	f.NoError(err)
	f.Equal(one.SizeInBytes, listed.TopicRuntimeProperties[0].SizeInBytes)

	subscription, err := f.admin.GetSubscriptionRuntimeProperties(f.ctx, topic, "s", nil)
	f.NoError(err)
	f.Equal([]int32{2, 1}, []int32{subscription.ActiveMessageCount, subscription.DeadLetterMessageCount})
	subscriptions, err := f.admin.NewListSubscriptionsRuntimePropertiesPager(topic, nil).NextPage(f.ctx)
	f.NoError(err)
	f.EqualValues(3, subscriptions.SubscriptionRuntimeProperties[0].TotalMessageCount)
}

func TestAQueuesOwnKeyHasOnlyItsRights(t *testing.T) {
	f := start(t)
	key := strings.Repeat("A", 43) + "="
	queue := f.queue(admin.QueueProperties{AuthorizationRules: []admin.AuthorizationRule{{
		KeyName: to.Ptr("writer"), PrimaryKey: &key, SecondaryKey: &key, AccessRights: []admin.AccessRight{admin.AccessRightSend},
	}}})
	found, err := f.admin.GetQueue(f.ctx, queue, nil)
	f.NoError(err)
	f.Equal(key, *found.AuthorizationRules[0].PrimaryKey)

	credential := regexp.MustCompile("SharedAccessKeyName=[^;]+;SharedAccessKey=[^;]+")
	f.use(credential.ReplaceAllString(cluster.ConnectionString, "SharedAccessKeyName=writer;SharedAccessKey="+key))
	f.send(queue, text("a"))
	_, err = f.receiver(queue, nil).ReceiveMessages(f.ctx, 1, nil)
	f.hasCode(err, bus.CodeUnauthorizedAccess)
	_, err = f.admin.DeleteQueue(f.ctx, queue, nil)
	f.hasStatus(err, http.StatusUnauthorized)
}
