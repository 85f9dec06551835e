package master

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/bus"
	"github.com/stoker-cluster/stoker/internal/bus/streams"
	"github.com/stoker-cluster/stoker/services/master/internal/journal"
	"github.com/stoker-cluster/stoker/services/master/internal/machine"
	"github.com/stoker-cluster/stoker/services/master/internal/recovery"
)

// ErrDamaged is matched when the journal or the audit stream has lost something.
var ErrDamaged = errors.New("the cluster's stored state is damaged")

func (m *master) streams() recovery.Streams {
	return recovery.Streams{Journal: m.journal, JournalAccount: m.journalConn.JetStream(), Others: m.conn.JetStream(), Signer: m.access.auditSigner}
}

// withRemedy adds what to do to an error that is a damage.
func (m *master) withRemedy(err error) error {
	if !journal.IsDamage(err) {
		return err
	}
	remedy := "stoker recover --dry-run shows what can be saved, and stoker recover saves it"
	if streams.MayBeClustered(m.conn.JetStream()) {
		remedy = "if one node's disk is at fault, stop that node and start it with no data; otherwise " + remedy
	}
	return fmt.Errorf("%w: %w; %s", ErrDamaged, err, remedy)
}

// withStreams connects as a master that never leads.
func withStreams(c Config, use func(*master) error) error {
	rules, err := c.rules()
	if err != nil {
		return err
	}
	access, err := newAccessControl(&c)
	if err != nil {
		return err
	}
	m := &master{Config: c, rules: rules, access: access}
	if m.conn, err = bus.Connect(bus.Options{URL: c.Bus, Self: events.Master()}); err != nil {
		return err
	}
	defer m.conn.Close()
	if m.journalConn, err = bus.Connect(bus.Options{URL: c.Bus, Self: events.Master(), Journal: true}); err != nil {
		return err
	}
	defer m.journalConn.Close()
	return use(m)
}

// openExisting opens the journal, and reports false if no master has run on the bus. A
// stream that is gone while the other is there is made again, as a master would make it:
// NATS then finds the messages of one that has lost only its metadata.
func (m *master) openExisting(ctx context.Context) (found bool, err error) {
	err = streams.Retry(ctx, m.conn.JetStream(), 3*time.Second, func(ctx context.Context) error {
		_, noJournal := m.journalConn.JetStream().Stream(ctx, streams.Journal)
		_, noAudit := m.conn.JetStream().Stream(ctx, events.AuditStream)
		found = !errors.Is(noJournal, jetstream.ErrStreamNotFound) || !errors.Is(noAudit, jetstream.ErrStreamNotFound)
		if !found {
			return nil
		}
		if m.journal, err = journal.Open(ctx, m.journalConn.JetStream(), m.Replicas); err != nil {
			return err
		}
		_, err := streams.EnsureStream(ctx, m.conn.JetStream(), streams.AuditConfig(m.journal.Replicas()))
		return err
	})
	return found, err
}

// Check looks for damage to a cluster's journal and audit stream, and returns an error
// that matches [ErrDamaged] if it finds any. It compares their ends or, if thorough,
// reads all of both. The cluster may be at work.
func Check(ctx context.Context, c Config, thorough bool) error {
	return withStreams(c, func(m *master) error {
		if found, err := m.openExisting(ctx); err != nil || !found {
			return err
		}
		if thorough {
			return m.withRemedy(m.streams().CheckAll(ctx))
		}
		return m.withRemedy(streams.Retry(ctx, m.journalConn.JetStream(), streams.WriteWait, m.streams().Check))
	})
}

// RecoverOptions say how to recover.
type RecoverOptions struct {
	// User is named in the audit stream.
	User string
	// DryRun only reports.
	DryRun bool
	// KeepAudit is called before an audit stream with a broken chain is replaced. It is to
	// keep what export writes: the events that can be read, as JSON Lines.
	KeepAudit func(export func(io.Writer) error) error
}

// A Recovery says what was damaged and what is saved. Its Damage is empty if nothing was.
type Recovery struct {
	events.StateRecovered
	// JournalLost says that workers start afresh, and AuditReplaced that the audit stream does.
	JournalLost   bool `json:"journalLost"`
	AuditReplaced bool `json:"auditReplaced"`
	// Revoked counts the users and workers that stay revoked.
	Revoked int `json:"revoked"`
	// Work is what had not ended.
	Work []RecoveredWork `json:"work"`
}

// RecoveredWork is a submission or an application in a [Recovery].
type RecoveredWork struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	User string `json:"user"`
	// Lost is why it cannot go on, or empty if it is saved.
	Lost string `json:"lost,omitempty"`
}

// Recover saves what a damaged cluster's streams still know, so that a master can start.
// None may lead meanwhile. If it is interrupted, it can be called again.
func Recover(ctx context.Context, c Config, o RecoverOptions) (r Recovery, err error) {
	err = withStreams(c, func(m *master) error {
		if found, err := m.openExisting(ctx); err != nil {
			return err
		} else if !found {
			return errors.New("this bus has neither a journal nor an audit stream; check --master, or restore a backup")
		}
		p, unfinished, err := m.streams().Plan(ctx, machine.New(m.rules, rand.New(rand.NewPCG(0, 0))), o.User)
		if err != nil {
			return err
		}
		if p != nil {
			r = report(p)
		}
		switch {
		case o.DryRun:
			return nil
		case p == nil:
			return m.streams().Forget(ctx)
		}
		return m.carryOut(ctx, p, unfinished, o)
	})
	return r, err
}

func (m *master) carryOut(ctx context.Context, p *recovery.Plan, stored bool, o RecoverOptions) (err error) {
	ask, cancel := context.WithTimeout(ctx, streams.RequestWait)
	defer cancel()
	if _, err := bus.CallOnce(ask, m.conn, events.Master(), events.FlushAudit{}); !errors.Is(err, bus.ErrUnreachable) {
		return errors.New("a master is running; stop all masters, and recover again")
	}
	s := m.streams()
	if !stored && p.AuditFrom > 0 && o.KeepAudit != nil {
		err = o.KeepAudit(func(to io.Writer) error { return s.ExportAudit(ctx, to) })
	}
	if !stored && err == nil {
		err = s.Store(ctx, p)
	}
	if err == nil {
		err = s.Apply(ctx, p, m.Log)
	}
	return streams.Explain("the recovery has not finished, and can be run again", err)
}

func report(p *recovery.Plan) Recovery {
	r := Recovery{StateRecovered: p.Report, JournalLost: p.Cluster != "", AuditReplaced: p.AuditFrom > 0, Revoked: p.Revoked}
	for _, o := range p.Outcomes {
		r.Work = append(r.Work, RecoveredWork(o))
	}
	return r
}
