package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	bus "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/jepsen/history"
)

const (
	deadLetterSuffix = "/$DeadLetterQueue"
	drainWait        = 300 * time.Millisecond

	messagesPerDrainer, drainersMax = 50, 12
)

// Drain compares each entity's count with its contents, and then completes all messages.
func (r *run) Drain(ctx context.Context) error {
	return r.drain(ctx, func(c *client) {
		for _, entity := range r.sources {
			c.compareCount(entity)
		}
	}, func(c *client) error { return c.sweep(r.relays, r.sources) })
}

// drain repeats a sweep until it has found nothing twice running, since a message can move to an entity that the sweep
// has passed.
func (r *run) drain(ctx context.Context, first func(*client), sweep func(*client) error) error {
	resumed := make(chan error)
	go func() { resumed <- r.record("resume", func() error { return r.veteran.resume(ctx) }) }()
	c := r.newClient(ctx)
	defer c.close()
	return r.record("drain", func() error {
		defer func() { <-resumed }() // The checker judges it.
		first(c)
		var obstacle error
		for clean := 0; clean < 2; {
			err := sweep(c)
			switch {
			case ctx.Err() != nil:
				return cmp.Or(obstacle, ctx.Err())
			case err == nil:
				clean++
				continue
			case !errors.Is(err, errNotEmpty):
				c.move()
			}
			clean, obstacle = 0, err
			c.sleep(backoff)
		}
		return nil
	})
}

var errNotEmpty = errors.New("is not empty")

// sweep completes what it can, and returns nil if there was nothing.
func (c *client) sweep(relays, sources []string) (obstacle error) {
	for _, entity := range slices.Concat(relays, sources) {
		isSource := slices.Contains(sources, entity)
		held, err := c.requireEmpty(entity, isSource)
		if err != nil && !errors.Is(err, errNotEmpty) {
			return err
		}
		obstacle = cmp.Or(obstacle, err)
		if err != nil && isSource {
			c.together(min(1+held/messagesPerDrainer, drainersMax), func(c *client, _ int) { c.empty(entity) })
		}
	}
	return obstacle
}

func (c *client) empty(entity string) {
	for c.running() {
		d := c.receive(c.receiver(entity), entity, drainWait)
		if d == nil {
			return
		}
		c.complete(d)
	}
}

// together has that many clients act at once, of which c is the first.
func (c *client) together(count int, act func(c *client, index int)) {
	var others sync.WaitGroup
	for index := 1; index < count; index++ {
		others.Add(1)
		go func() {
			defer others.Done()
			other := c.newClient(c.ctx)
			defer other.close()
			act(other, index)
		}()
	}
	act(c, 0)
	others.Wait()
}

// requireEmpty needs the count, since a peek does not show what is on its way to another partition, and the peek,
// since a count leaves out the partitions that are down.
func (c *client) requireEmpty(entity string, peeks bool) (held int, err error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.timeout)
	defer cancel()
	var peeked int
	if peeks {
		if peeked, err = c.peek(ctx, entity, 1); err != nil {
			return 0, fmt.Errorf("peeking at %s: %w", entity, err)
		}
	}
	counts, err := c.count(ctx, entity)
	if err != nil {
		return 0, fmt.Errorf("counting %s: %w", entity, err)
	}
	if peeked > 0 || counts.held+counts.leaving > 0 {
		return int(counts.held), fmt.Errorf("%s %w: %+v", entity, errNotEmpty, counts)
	}
	return 0, nil
}

type counts struct{ held, leaving int32 }

func (c *client) count(ctx context.Context, entity string) (counts, error) {
	path, isDead := strings.CutSuffix(entity, deadLetterSuffix)
	var live counts
	var dead int32
	if topic, name, isSubscription := strings.Cut(path, "/Subscriptions/"); isSubscription {
		found, err := c.admin.GetSubscriptionRuntimeProperties(ctx, topic, name, nil)
		if found == nil {
			return counts{}, cmp.Or(err, errNoEntity)
		}
		live, dead = counts{found.ActiveMessageCount, found.TransferMessageCount}, found.DeadLetterMessageCount
	} else {
		found, err := c.admin.GetQueueRuntimeProperties(ctx, path, nil)
		if found == nil {
			return counts{}, cmp.Or(err, errNoEntity)
		}
		live = counts{found.ActiveMessageCount + found.ScheduledMessageCount, found.TransferMessageCount}
		dead = found.DeadLetterMessageCount
	}
	if isDead {
		return counts{held: dead}, nil
	}
	return live, nil
}

var errNoEntity = errors.New("it does not exist")

// peek counts an entity's messages, but stops when it has seen enough.
func (c *client) peek(ctx context.Context, entity string, enough int) (count int, err error) {
	// One that becomes due between two pages gets a new number, and shows again.
	scheduled := map[string]bool{}
	for next := int64(0); count < enough; {
		messages, err := c.receiver(entity).PeekMessages(ctx, min(enough, 200), &bus.PeekMessagesOptions{FromSequenceNumber: &next})
		if len(messages) == 0 {
			return count, err
		}
		for _, message := range messages {
			if message.State == bus.MessageStateScheduled || !scheduled[message.MessageID] {
				count++
			}
			scheduled[message.MessageID] = message.State == bus.MessageStateScheduled
			next = *message.SequenceNumber + 1
		}
	}
	return count, nil
}

// compareCount looks again if the two differ, since a request from before the healing may arrive in between.
func (c *client) compareCount(entity string) {
	const attemptsMax = 3
	op := history.Op{F: "count", Details: history.Details{Message: history.Message{Entity: entity}}}
	look := func(ctx context.Context, op *history.Op) error {
		for range attemptsMax {
			before, beforeError := c.count(ctx, entity)
			peeked, peekError := c.peek(ctx, entity, math.MaxInt)
			after, afterError := c.count(ctx, entity)
			if err := cmp.Or(beforeError, peekError, afterError); err != nil {
				return err
			}
			if op.Value, op.Peeked = after.held, nil; before == after {
				if op.Peeked = &peeked; peeked == int(after.held) {
					break
				}
			}
		}
		return nil
	}
	for attempt := 0; attempt < attemptsMax && c.running() && c.do(op, look) != history.OK; attempt++ {
	}
}
