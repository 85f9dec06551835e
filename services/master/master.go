// Package master registers workers, applications and drivers, and decides what
// runs where.
//
// A master first stands by: it replays the journal into its state machine and
// follows it. When no leader has been heard for a moment, it appends a claim. If
// that lands it leads, by one rule: append to the journal, then act. If an append
// finds a rival's record in its place, it throws its state away and stands by
// again. There is no other election, and no lock that could expire.
//
// Those rules are in package leadership, and the decisions in package machine. This
// package does their I/O.
package master

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/bus"
	"github.com/stoker-cluster/stoker/internal/bus/busdisk"
	"github.com/stoker-cluster/stoker/internal/bus/streams"
	"github.com/stoker-cluster/stoker/internal/monitor"
	"github.com/stoker-cluster/stoker/services/master/internal/journal"
	"github.com/stoker-cluster/stoker/services/master/internal/leadership"
	"github.com/stoker-cluster/stoker/services/master/internal/machine"
	"github.com/stoker-cluster/stoker/services/master/internal/reads"
	"github.com/stoker-cluster/stoker/services/master/internal/spanexport"
)

// Run runs a master until ctx ends. It waits for a bus that is down.
func Run(ctx context.Context, c Config) error {
	rules, err := c.rules()
	if err != nil {
		return err
	}
	access, err := newAccessControl(&c)
	if err != nil {
		return err
	}
	m := &master{Config: c, rules: rules, access: access, heartbeats: make(chan struct{}, 1), ready: func() {}, meters: newMeters()}
	if c.Getenv != nil {
		m.exporter = spanexport.FromEnv(c.Getenv, c.Log)
	}
	if c.Ready != nil {
		m.ready = sync.OnceFunc(c.Ready)
	}
	options := bus.Options{URL: c.Bus, Self: events.Master(), Log: c.Log, WaitForBus: true}
	if m.conn, err = bus.Connect(options); err != nil {
		return err
	}
	defer m.conn.Close()
	// The journal has a connection of its own, so that a flood of requests cannot
	// delay an append.
	options.Log, options.Journal, options.Beside = nil, true, m.conn
	if m.journalConn, err = bus.Connect(options); err != nil {
		return err
	}
	defer m.journalConn.Close()
	if err = access.connect(c.Bus, m.conn); err != nil {
		return err
	}
	defer access.close()
	if access != nil {
		polling, stop := context.WithCancel(ctx)
		defer stop()
		go m.disks.Run(polling, access.system.JetStream().Conn())
		go m.followKey(polling)
	}
	defer c.Monitor.Watch(monitor.Service{Name: "master", Ready: m.readiness, Collect: m.collect})()
	err = m.open(ctx)
	if err == nil {
		m.rules.Open = access == nil || !m.conn.Authenticates()
		if m.rules.Open {
			c.Log.Warn("the bus asks for no credentials, so whoever reaches it is an administrator; see stoker init --nats-dir")
		}
		if m.rules.Open && c.Isolate {
			c.Log.Warn("on such a bus --isolate cannot keep users from reading each other's work")
		}
		err = m.serve(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

type master struct {
	Config
	rules             machine.Rules
	conn, journalConn *bus.Conn
	journal           *journal.Journal
	access            *accessControl
	disks             busdisk.Monitor
	// readers and catalog are set if it serves the reads of isolated users.
	readers *bus.Conn
	catalog *reads.Catalog
	// heartbeats is signalled by each heartbeat of another master, and rival has the
	// epoch of the latest.
	heartbeats chan struct{}
	rival      atomic.Pointer[events.Epoch]
	ready      func()
	// suspected is when the streams began to look damaged, and zero once they have been sound again.
	suspected time.Time

	exporter *spanexport.Config // nil if spans go nowhere else
	meters   meters
	// serving is set while the journal answers, and leading during a term.
	serving atomic.Bool
	leading atomic.Pointer[leader]
}

// setServing tells the connection whether the streams answer, so that it leaves a
// server that is cut off from its cluster.
func (m *master) setServing(ok bool) {
	m.serving.Store(ok)
	m.conn.Served(ok)
}

// standbys receive the leader's heartbeats.
var standbys = events.Party{Role: events.RoleMaster, ID: "standby"}

// open sets up the streams, waiting while the bus is down or has no quorum.
func (m *master) open(ctx context.Context) error {
	for warned := (time.Time{}); ; {
		// Only a server that is there can say whether it is one of several.
		connected, err := m.journalConn.Connected() && m.conn.Connected(), bus.ErrUnreachable
		if connected {
			err = m.ensureStreams(ctx)
		}
		m.setServing(err == nil)
		if err == nil || streams.IsFinal(m.journalConn.JetStream(), err) && m.conn.Connected() {
			return err
		}
		if time.Since(warned) > 10*time.Second {
			warned = time.Now()
			m.Log.Warn("waiting for the bus", "bus", m.conn.Address(), "connected", connected, "error", err)
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *master) ensureStreams(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if m.journal, err = journal.Open(ctx, m.journalConn.JetStream(), m.Replicas); err != nil {
		return err
	}
	return streams.Ensure(ctx, m.conn.JetStream(), streams.Limits{Replicas: m.Replicas, LogBytes: m.LogBytes, SpanBytes: m.SpanBytes})
}

func (m *master) serve(ctx context.Context) error {
	stopReads, err := m.prepareReads(ctx)
	if err != nil {
		return err
	}
	defer stopReads()
	stop, err := m.conn.Listen(standbys, events.RoleMaster, func(_ context.Context, d *bus.Delivery) {
		m.rival.Store(&d.Epoch)
		select {
		case m.heartbeats <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	for atOnce := m.Sole; ; atOnce = false {
		state := machine.New(m.rules, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
		standby := leadership.NewStandby(time.Now(), state)
		cursor, err := m.standBy(ctx, standby, atOnce)
		if err == nil {
			m.suspected = time.Time{}
			err = m.lead(ctx, standby, state, cursor)
		}
		if errors.Is(err, journal.ErrDeposed) {
			m.Log.Warn("another master has taken the lead")
			continue
		}
		if !journal.IsDamage(err) || !streams.MayBeClustered(m.conn.JetStream()) {
			return m.withRemedy(err)
		}
		if m.suspected.IsZero() || time.Since(m.suspected) > 2*staleReads {
			m.suspected = time.Now()
			m.Log.Error("the stored state looks damaged; checking again", "error", err)
		}
		if time.Since(m.suspected) > staleReads {
			return m.withRemedy(err)
		}
		if err := m.reopen(ctx); err != nil {
			return err
		}
	}
}

// staleReads is how long a node that is cut off may go on answering as a stream's leader.
// What it lacks looks like damage.
const staleReads = 20 * time.Second

// reopen opens the streams again after a pause, since a recovery may have replaced them.
func (m *master) reopen(ctx context.Context) error {
	m.setServing(false)
	select {
	case <-time.After(time.Second):
		return m.open(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}
