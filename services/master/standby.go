package master

import (
	"context"
	"errors"
	"time"

	"github.com/stoker-cluster/stoker/internal/bus/streams"
	"github.com/stoker-cluster/stoker/services/master/internal/journal"
	"github.com/stoker-cluster/stoker/services/master/internal/leadership"
)

// standBy follows the journal, and returns a cursor at its end when it is time to
// claim the lead. With atOnce, that is as soon as the journal has been read.
func (m *master) standBy(ctx context.Context, standby *leadership.Standby, atOnce bool) (cursor *journal.Cursor, err error) {
	announced := false
	for {
		began := time.Now()
		cursor, err = m.catchUp(ctx, standby, cursor)
		m.setServing(err == nil)
		switch {
		case errors.Is(err, journal.ErrUnreadable):
			return nil, err
		case err != nil:
			m.Log.Debug("cannot follow the journal", "error", err)
			standby.ResetTimeout(time.Now())
		default:
			timedOut := standby.CaughtUp(began, cursor.Last())
			if !atOnce && (!timedOut || !m.leaderIsSilent()) {
				break
			}
			err = m.checkStreams(ctx, cursor)
			if err == nil || errors.Is(err, journal.ErrUnreadable) {
				return cursor, err
			}
			m.Log.Warn("cannot compare the journal with the audit stream; retrying", "error", err)
			standby.ResetTimeout(time.Now())
		}
		select {
		case <-m.heartbeats:
			standby.ResetTimeout(time.Now())
			atOnce = false
			if !announced && err == nil {
				announced, m.suspected = true, time.Time{}
				m.Log.Info("standing by")
				m.ready()
			}
		case <-time.After(time.Until(standby.Deadline())):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// checkStreams makes sure that the state to lead from is all that was ever decided.
func (m *master) checkStreams(ctx context.Context, cursor *journal.Cursor) error {
	ctx, cancel := context.WithTimeout(ctx, streams.RequestWait)
	defer cancel()
	if err := m.streams().Check(ctx); err != nil {
		return err
	}
	return cursor.CheckEnd(ctx)
}

// leaderIsSilent checks that the silence is not a fault of this master's own connection.
// If it were, this master would take the lead and then receive no requests.
func (m *master) leaderIsSilent() bool {
	return m.conn.Connected() && m.conn.Ping(leadership.ElectionTimeout) == nil && len(m.heartbeats) == 0
}

// catchUp applies what the cursor has not read. A nil cursor starts at the latest
// checkpoint.
func (m *master) catchUp(ctx context.Context, standby *leadership.Standby, cursor *journal.Cursor) (_ *journal.Cursor, err error) {
	const timeout = time.Second
	if cursor == nil {
		try, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if cursor, err = m.journal.FromCheckpoint(try); err != nil {
			return nil, err
		}
	}
	for {
		try, cancel := context.WithTimeout(ctx, timeout)
		t, more, err := cursor.Next(try)
		cancel()
		if !more {
			return cursor, err
		}
		standby.Apply(t.Entries)
	}
}
