package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// LagCap is short, so that a cut link reaches it.
const LagCap = 2 * time.Second

const pairingPath = "namespaces/" + namespaceName + "/geo"

// Pairing is what one side says of it.
type Pairing struct {
	Role, State string
	Epoch       uint64
	Resumes     bool `json:"resumes_by_itself"`
	InSync      bool `json:"in_sync"`
	Partitions  int
	Current     int                      `json:"partitions_current"`
	Stranded    int                      `json:"partitions_stranded"`
	Other       struct{ Reachable bool } `json:"other_side"`
	Syphon      struct {
		Recovered int
		SetAside  int `json:"set_aside"`
	}
}

// AwaitsResume tells a suspension by an operator from one that ends by itself.
func (p Pairing) AwaitsResume() bool {
	return p.State == "suspended" && !p.Resumes
}

// Roles holds while the pairing is in sync.
type Roles struct {
	Primary, Secondary *Cluster
	Pairing            // As the primary has it.
}

// The clients reach each node by its own address, so the regions need no host name in common.
func (d *Deployment) pair(ctx context.Context) error {
	arguments := []string{"geo", "pair", "--secondary", d.Regions[1].contextFile(), "--mode", d.Geo, "--unchecked"}
	if d.Geo == "async" {
		arguments = append(arguments, "--lag-cap", LagCap.String())
	}
	return d.Regions[0].command(ctx, nil, arguments...)
}

func (c *Cluster) Pairing(ctx context.Context) (p Pairing, err error) {
	err = c.Ask(ctx, "GET", pairingPath, nil, &p)
	return p, err
}

// Steer asks once for a promotion, a suspension or a resumption.
func (c *Cluster) Steer(ctx context.Context, order string, options map[string]bool) (p Pairing, err error) {
	err = c.Ask(ctx, "POST", pairingPath+"/"+order, options, &p)
	return p, err
}

// AwaitInSync waits until exactly one side is the primary, and the other has all that was acknowledged before the call.
func (d *Deployment) AwaitInSync(ctx context.Context) (r Roles, err error) {
	err = Await(ctx, func() error {
		first, firstError := d.Regions[0].Pairing(ctx)
		second, secondError := d.Regions[1].Pairing(ctx)
		if err := errors.Join(firstError, secondError); err != nil {
			return err
		}
		other := second
		if r = (Roles{d.Regions[0], d.Regions[1], first}); second.Role == "primary" {
			r, other = Roles{d.Regions[1], d.Regions[0], second}, first
		}
		if r.Role != "primary" || other.Role != "secondary" || r.Epoch != other.Epoch || r.State != "steady" || !r.InSync {
			return fmt.Errorf("the pairing is not in sync: a says %+v, and b %+v", first, second)
		}
		return nil
	})
	return r, err
}
