package submit

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/app/handoff"
	"github.com/stoker-cluster/stoker/internal/bus"
	"github.com/stoker-cluster/stoker/internal/testing/bustest"
)

// The test plays a master whose order to stop never arrives, and whose next heartbeat is an hour away.
func TestADriverThatFailsAfterAKillWasKilled(t *testing.T) {
	for want, later := range map[events.DriverState]events.HeartbeatAck{events.DriverKilled: {Kill: true}, events.DriverFailed: {}} {
		t.Run(string(want), func(t *testing.T) {
			url := bustest.Start(t)
			master := bustest.Connect(t, url, events.Master())
			var ack events.HeartbeatAck
			answered := make(chan struct{})
			firstHeartbeat := sync.OnceFunc(func() { close(answered) })
			_, err := master.Listen(master.Self(), "", func(_ context.Context, d *bus.Delivery) {
				switch d.Data.(type) {
				case events.RequestSubmitDriver:
					d.Reply(events.SubmitDriverResponse{Submission: "driver-1", HeartbeatMs: 3_600_000})
				case events.Heartbeat:
					d.Reply(ack)
					ack = later
					firstHeartbeat()
				case events.RequestDriverStatus:
					d.Reply(events.DriverStatusResponse{Driver: &events.DriverInfo{State: events.DriverRunning}})
				default:
					d.Reply(events.Ack{})
				}
			})
			if err = errors.Join(err, master.Flush()); err != nil {
				t.Fatal(err)
			}
			s, err := Submit(t.Context(), bustest.Connect(t, url, events.User("ann")), Request{Description: events.DriverDescription{Name: "job", Mode: events.ClientMode}})
			if err != nil {
				t.Fatal(err)
			}
			outcome, err := s.Run(t.Context(), func(context.Context, handoff.Handoff) (events.Exit, error) {
				<-answered
				return events.Exit{Code: 1}, nil
			})
			if err != nil || outcome.State != want {
				t.Errorf("the outcome is %+v, %v", outcome, err)
			}
		})
	}
}
