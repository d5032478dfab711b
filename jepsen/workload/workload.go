// Package workload holds the clients: what they ask of a cluster, and which checker judges the answers.
package workload

import (
	"context"
	"crypto/tls"

	"raftbus/jepsen/check"
	"raftbus/jepsen/history"
)

// Workload is used for one run, in the order of its methods, or only for Check.
type Workload interface {
	// Setup creates the entities, on a healthy cluster with an empty namespace.
	Setup(ctx context.Context, env Env) error
	// Run drives the clients while faults come and go. It returns soon after ctx ends, with every operation recorded.
	Run(ctx context.Context)
	// Drain reads all that is left, once the faults are healed. It gives up when ctx ends, and the history must show
	// whether it finished.
	Drain(ctx context.Context) error
	// Check judges a history that was read from its file, so it knows nothing else of the run.
	Check(ops []history.Op) check.Result
}

// Env is what a workload is told. The whole process runs in the clients' network namespace, so a plain dial reaches the
// nodes, and nothing else.
type Env struct {
	Nodes    []Node      // Any may be dead, paused, cut off or out of the cluster for a while.
	TLS      *tls.Config // Trusts the cluster's CA. It names no server: clone it.
	Recorder *history.Recorder
	Seed     uint64
	Rate     float64 // About how many operations all clients together begin in a second.
}

// Node serves AMQP on port 5671 and HTTP on 443, both with TLS.
type Node struct {
	Name             string // As in "n1", for Op.Node.
	Host             string // An IP address, which its certificate has.
	ConnectionString string
}

// All makes each workload by its name.
var All = map[string]func() Workload{
	"queue":        func() Workload { return new(queue) },
	"partitioned":  func() Workload { return new(partitioned) },
	"topic":        func() Workload { return new(topic) },
	"sessions":     func() Workload { return new(sessions) },
	"duplicates":   func() Workload { return new(duplicates) },
	"scheduling":   func() Workload { return new(scheduling) },
	"forwarding":   func() Workload { return new(forwarding) },
	"transactions": func() Workload { return new(transactions) },
	"admin":        func() Workload { return new(administration) },
}

// OutlastsForce says whether that workload's promises hold through a forced promotion in that mode. In async mode a
// deletion, a session's state or the history of ids may not have been shipped.
func OutlastsForce(name, mode string) bool {
	return mode == "sync" || name != "admin" && name != "sessions" && name != "duplicates"
}
