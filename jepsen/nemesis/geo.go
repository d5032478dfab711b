package nemesis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"raftbus/jepsen/check"
	"raftbus/jepsen/cluster"
)

// slowLink drops what exceeds a rate, which TCP turns into lag.
func slowLink(s *strike) error {
	a, b, packets := s.deployment.Regions[0].Machines, s.deployment.Regions[1].Machines, 5+s.random.IntN(20)
	s.begin("%d packets a second from each node to each of the other region", packets)
	match := fmt.Sprintf("limit rate over %d/second", packets)
	return firewall{}.deafen(a, b, match).deafen(b, a, match).raiseFor(s, s.duration())
}

func (s *strike) awaitInSync() (roles cluster.Roles, err error) {
	err = s.await(func(ctx context.Context) (err error) {
		roles, err = s.deployment.AwaitInSync(ctx)
		return err
	})
	return roles, err
}

// insist repeats an order until the side's answer shows that it was obeyed, perhaps at an earlier attempt.
func (s *strike) insist(side *cluster.Cluster, order string, options map[string]bool, obeyed func(cluster.Pairing) bool) error {
	return s.await(func(ctx context.Context) error {
		return cluster.Await(ctx, func() error {
			pairing, refusal := side.Steer(ctx, order, options)
			if refusal != nil {
				pairing, _ = side.Pairing(ctx)
			}
			if pairing.Role == "primary" && obeyed(pairing) {
				return nil
			}
			return errors.Join(fmt.Errorf("%s does not %s, and says %+v", side.Name, order, pairing), refusal)
		})
	})
}

// whileCut tells the checker from when to when the primary could ship nothing. `act` may end that promise sooner.
func (s *strike) whileCut(roles cluster.Roles, f firewall, act func() error) error {
	packets, err := f.raiseDuring(s, func() error {
		alone := check.Alone{Region: roles.Primary.Name}
		if s.deployment.Geo == "async" {
			alone.LagCap = cluster.LagCap
		}
		s.journal.note(check.MarkAlone, alone, nil)
		defer s.journal.note(check.MarkReleased, "", nil)
		return act()
	})
	if packets > 0 {
		s.bit("nftables stopped %d packets", packets)
	}
	return err
}

func bothWays(roles cluster.Roles) firewall {
	return firewall{}.sever(roles.Primary.Machines, roles.Secondary.Machines)
}

// sever cuts the link until the lag has passed its cap.
func sever(s *strike) error {
	roles, err := s.awaitInSync()
	if err != nil {
		return err
	}
	f, shape := bothWays(roles), inTurn(s, "both ways", "until the pairing is suspended", "from the secondary only")
	if shape == "from the secondary only" {
		f = firewall{}.deafen(roles.Secondary.Machines, roles.Primary.Machines, "")
	}
	suspends := shape == "until the pairing is suspended"
	s.begin("%s, with the primary %s", shape, roles.Primary.Name)
	err = s.whileCut(roles, f, func() error {
		if sleep(s.ctx, 2*cluster.LagCap+s.duration()/2); !suspends {
			return nil
		}
		s.journal.note(check.MarkReleased, "", nil)
		defer sleep(s.ctx, time.Second)
		return s.insist(roles.Primary, "suspend", map[string]bool{}, cluster.Pairing.AwaitsResume)
	})
	if err == nil && suspends {
		err = s.insist(roles.Primary, "resume", map[string]bool{}, func(p cluster.Pairing) bool { return !p.AwaitsResume() })
	}
	if err == nil {
		_, err = s.awaitInSync()
	}
	return err
}

// promote swaps the roles, so every other one fails back.
func promote(s *strike) error {
	roles, err := s.awaitInSync()
	if err != nil {
		return err
	}
	s.begin("%s, as planned", roles.Secondary.Name)
	if err := s.insist(roles.Secondary, "promote", map[string]bool{}, func(cluster.Pairing) bool { return true }); err != nil {
		return err
	}
	if roles, err = s.awaitInSync(); err == nil {
		s.bit("%s is the primary of epoch %d", roles.Primary.Name, roles.Epoch)
	}
	return err
}

// force promotes the secondary without the primary, and lasts until that has returned, handed in its tail, and been
// copied to.
func force(s *strike) error {
	roles, err := s.awaitInSync()
	if err != nil {
		return err
	}
	disaster := inTurn(s, disasters...)
	s.begin("%s, while %s %s", roles.Secondary.Name, roles.Primary.Name, disaster.name)
	if s.deployment.Geo == "async" {
		// The second wait shows that all before the mark was shipped.
		s.journal.note(check.MarkTail, "", nil)
		if _, err := s.awaitInSync(); err != nil {
			return err
		}
	}
	if err := disaster.strike(s, roles); err != nil {
		return err
	}
	if err := s.await(func(ctx context.Context) error { return awaitFence(ctx, roles.Primary) }); err != nil {
		return err
	}
	s.journal.note(check.MarkFenced, roles.Primary.Name, nil)
	after, err := s.awaitInSync()
	if err == nil && after.Epoch > roles.Epoch {
		s.bit("%s is the primary of epoch %d; the last syphon recovered %d messages and set %d aside", after.Primary.Name,
			after.Epoch, after.Syphon.Recovered, after.Syphon.SetAside)
	}
	return err
}

var disasters = []struct {
	name   string
	strike func(*strike, cluster.Roles) error
}{
	{"is cut off and serves on", func(s *strike, roles cluster.Roles) error {
		return s.whileCut(roles, bothWays(roles), func() error {
			sleep(s.ctx, between(s.random, 0, cluster.LagCap))
			return usurp(s, roles)
		})
	}},
	{"is cut off, loses power, and returns before the link", func(s *strike, roles cluster.Roles) error {
		return s.whileCut(roles, bothWays(roles), func() error {
			sleep(s.ctx, between(s.random, 0, cluster.LagCap))
			defer sleep(s.ctx, 4*time.Second)
			return replace(s, roles)
		})
	}},
	{"loses power in a planned promotion", func(s *strike, roles cluster.Roles) error {
		asked := make(chan struct{})
		go func() {
			defer close(asked)
			roles.Secondary.Steer(s.ctx, "promote", map[string]bool{}) // Any answer will do.
		}()
		defer func() { <-asked }()
		sleep(s.ctx, between(s.random, 0, 150*time.Millisecond))
		return replace(s, roles)
	}},
	{"is well", usurp},
	{"loses power", replace},
}

func replace(s *strike, roles cluster.Roles) error {
	lost := roles.Primary.Members()
	defer release(lost)
	if _, err := unplug(s, lost); err != nil {
		return err
	}
	return usurp(s, roles)
}

// usurp forces the promotion, and lets the new primary serve for a while.
func usurp(s *strike, roles cluster.Roles) error {
	before, _ := roles.Secondary.Pairing(s.ctx)
	if err := s.insist(roles.Secondary, "promote", map[string]bool{"force": true}, func(p cluster.Pairing) bool {
		return p.State != "taking-over"
	}); err != nil {
		return err
	}
	if before.State == "taking-over" {
		s.bit("it overtook the planned promotion")
	}
	s.journal.note(check.MarkForced, roles.Secondary.Name, nil)
	s.hold()
	return nil
}

func awaitFence(ctx context.Context, deposed *cluster.Cluster) error {
	return cluster.Await(ctx, func() error {
		pairing, err := deposed.Pairing(ctx)
		if err == nil && pairing.Role != "secondary" {
			return fmt.Errorf("%s is not fenced, and says %+v", deposed.Name, pairing)
		}
		return err
	})
}
