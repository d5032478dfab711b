// Package sdk tests the unmodified Go SDK against a real cluster.
package sdk

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"
)

// No wait here measures speed. The limit only turns a hang into a failure.
const patience = 2 * time.Minute

// cluster is three real nodes, run by ../python/cluster.py.
var cluster struct {
	ConnectionString string `json:"connection_string"`
	CAFile           string `json:"ca_file"`
	Nodes            []struct {
		ID               int
		ConnectionString string `json:"connection_string"`
	}

	turn     sync.Mutex
	requests io.WriteCloser
	replies  *json.Decoder
}

func TestMain(m *testing.M) {
	server := exec.Command("python3", "../python/cluster_server.py")
	server.Stderr = os.Stderr
	requests, inputError := server.StdinPipe()
	replies, outputError := server.StdoutPipe()
	cluster.requests, cluster.replies = requests, json.NewDecoder(replies)
	if err := errors.Join(inputError, outputError, server.Start(), cluster.replies.Decode(&cluster)); err != nil {
		log.Fatal("the cluster did not start: ", err)
	}
	m.Run()
	if err := errors.Join(requests.Close(), server.Wait()); err != nil {
		log.Fatal("a node crashed, or a sanitizer reported: ", err)
	}
}

// fixture is one test's clients. Their retries are off, so that no error hides. Its methods fail the test on an error.
type fixture struct {
	*require.Assertions
	t      *testing.T
	ctx    context.Context
	client *bus.Client
	admin  *admin.Client
}

func start(t *testing.T) *fixture {
	t.Parallel()
	return startAlone(t)
}

// startAlone is for a test that kills nodes: no other runs meanwhile.
func startAlone(t *testing.T) *fixture {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	f := &fixture{Assertions: require.New(t), t: t, ctx: ctx}
	f.use(cluster.ConnectionString)
	return f
}

func (f *fixture) use(connectionString string) {
	f.client = f.connect(connectionString, bus.ClientOptions{})
	var err error
	f.admin, err = admin.NewClientFromConnectionString(connectionString, &admin.ClientOptions{
		ClientOptions: azcore.ClientOptions{
			Transport: &http.Client{Transport: &http.Transport{TLSClientConfig: f.trust()}},
			Retry:     policy.RetryOptions{MaxRetries: -1},
		},
	})
	f.NoError(err)
}

// call runs a method of the cluster or of a node, and decodes what it returns into result.
func (f *fixture) call(request map[string]any, result any) {
	cluster.turn.Lock()
	defer cluster.turn.Unlock()
	reply := struct {
		Error  string
		Result any
	}{Result: result}
	f.NoError(json.NewEncoder(cluster.requests).Encode(request))
	f.NoError(cluster.replies.Decode(&reply))
	f.Empty(reply.Error)
}

// useNewNamespace is for tests that must see every entity.
func (f *fixture) useNewNamespace() string {
	name := unique("space")
	var namespace struct {
		ConnectionString string `json:"connection_string"`
	}
	f.call(map[string]any{"method": "cli", "arguments": []string{"namespace", "create", name}}, &namespace)
	f.use(namespace.ConnectionString)
	return name
}

func (f *fixture) connect(connectionString string, options bus.ClientOptions) *bus.Client {
	options.RetryOptions.MaxRetries = -1
	client, err := bus.NewClientFromConnectionString(connectionString, &options)
	f.NoError(err)
	f.t.Cleanup(func() { f.NoError(client.Close(f.ctx)) })
	return client
}

func (f *fixture) trust() *tls.Config {
	certificate, err := os.ReadFile(cluster.CAFile)
	f.NoError(err)
	roots := x509.NewCertPool()
	f.True(roots.AppendCertsFromPEM(certificate))
	return &tls.Config{RootCAs: roots, ServerName: "localhost"}
}

func unique(prefix string) string {
	return prefix + "-" + strings.ToLower(rand.Text()[:12])
}

func (f *fixture) queue(properties admin.QueueProperties) string {
	name := unique("queue")
	_, err := f.admin.CreateQueue(f.ctx, name, &admin.CreateQueueOptions{Properties: &properties})
	f.NoError(err)
	return name
}

func (f *fixture) topic(properties admin.TopicProperties) string {
	name := unique("topic")
	_, err := f.admin.CreateTopic(f.ctx, name, &admin.CreateTopicOptions{Properties: &properties})
	f.NoError(err)
	return name
}

func (f *fixture) subscribe(topic, name string, properties admin.SubscriptionProperties) {
	_, err := f.admin.CreateSubscription(f.ctx, topic, name, &admin.CreateSubscriptionOptions{Properties: &properties})
	f.NoError(err)
}

func (f *fixture) sender(entity string) *bus.Sender {
	sender, err := f.client.NewSender(entity, nil)
	f.NoError(err)
	return sender
}

func (f *fixture) receiver(queue string, options *bus.ReceiverOptions) *bus.Receiver {
	receiver, err := f.client.NewReceiverForQueue(queue, options)
	f.NoError(err)
	return receiver
}

func (f *fixture) subscriber(topic, name string, options *bus.ReceiverOptions) *bus.Receiver {
	receiver, err := f.client.NewReceiverForSubscription(topic, name, options)
	f.NoError(err)
	return receiver
}

var (
	deleting    = &bus.ReceiverOptions{ReceiveMode: bus.ReceiveModeReceiveAndDelete}
	deadLetters = &bus.ReceiverOptions{SubQueue: bus.SubQueueDeadLetter}
)

func text(body string) *bus.Message {
	return &bus.Message{Body: []byte(body)}
}

func (f *fixture) send(entity string, messages ...*bus.Message) {
	sender := f.sender(entity)
	for _, message := range messages {
		f.NoError(sender.SendMessage(f.ctx, message, nil))
	}
	f.NoError(sender.Close(f.ctx))
}

// source is a receiver with or without a session.
type source interface {
	ReceiveMessages(context.Context, int, *bus.ReceiveMessagesOptions) ([]*bus.ReceivedMessage, error)
	PeekMessages(context.Context, int, *bus.PeekMessagesOptions) ([]*bus.ReceivedMessage, error)
}

// receive returns exactly count messages: one call may return fewer.
func (f *fixture) receive(from source, count int) (all []*bus.ReceivedMessage) {
	for len(all) < count {
		messages, err := from.ReceiveMessages(f.ctx, count-len(all), nil)
		f.NoError(err)
		all = append(all, messages...)
	}
	return all
}

func (f *fixture) receiveOne(from source) *bus.ReceivedMessage {
	return f.receive(from, 1)[0]
}

func (f *fixture) peekAll(from source) (all []*bus.ReceivedMessage) {
	for next := int64(0); ; next = *all[len(all)-1].SequenceNumber + 1 {
		messages, err := from.PeekMessages(f.ctx, 100, &bus.PeekMessagesOptions{FromSequenceNumber: &next})
		f.NoError(err)
		if len(messages) == 0 {
			return all
		}
		all = append(all, messages...)
	}
}

func bodies(messages []*bus.ReceivedMessage) (all []string) {
	for _, message := range messages {
		all = append(all, string(message.Body))
	}
	return all
}

func (f *fixture) hasCode(err error, code bus.Code) {
	var failure *bus.Error
	f.ErrorAs(err, &failure)
	f.Equal(code, failure.Code, err)
}

// hasCondition is for the errors to which the SDK gives no code.
func (f *fixture) hasCondition(err error, condition amqp.ErrCond) {
	var failure *amqp.Error
	f.ErrorAs(err, &failure)
	f.Equal(condition, failure.Condition, err)
}

func (f *fixture) hasStatus(err error, status int) {
	var failure *azcore.ResponseError
	f.ErrorAs(err, &failure)
	f.Equal(status, failure.StatusCode, err)
}
