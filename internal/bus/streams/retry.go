package streams

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxOutage is how long JetStream may fail before a caller is told. A NATS cluster
	// takes 4 to 9 s to replace a stream's leader, and may need a second round.
	maxOutage = 30 * time.Second
	// RequestWait is how long a small request waits for its answer. One that went
	// to a lost node gets none.
	RequestWait = 2 * time.Second
	// WriteWait is that of a request for which the server writes or reads much, or holds an election.
	WriteWait  = 5 * time.Second
	retryPause = 100 * time.Millisecond
	quickPong  = 100 * time.Millisecond
	maxAttempt = 10 * time.Minute
)

// MayBeClustered reports false only if the bus is known to be a single server, whose answers are never stale.
// A lost connection knows nothing, and it is when a node is lost that the others' answers lag.
func MayBeClustered(js jetstream.JetStream) bool {
	return js.Conn().ConnectedClusterName() != "" || !js.Conn().IsConnected()
}

// Retry calls try until it succeeds, fails permanently, or has failed for longer than a
// leader election takes. Each call is an [Attempt]. A timeout makes the next wait half as
// long again, so that a slow server gets through too.
func Retry(ctx context.Context, js jetstream.JetStream, wait time.Duration, try func(context.Context) error) error {
	for deadline := time.Now().Add(maxOutage + 4*wait); ; {
		err := Attempt(ctx, js.Conn(), wait, try)
		if errors.Is(err, context.DeadlineExceeded) {
			wait += wait / 2
		}
		if err == nil || !isTransient(js, err) || time.Now().After(deadline) || !pause(ctx) {
			return err
		}
	}
}

// Attempt calls try, and times it out once it has waited that long on a link that is idle.
// While the request or its answer is still crossing a slow link, a repeat would only queue behind it.
func Attempt(ctx context.Context, nc *nats.Conn, wait time.Duration, try func(context.Context) error) error {
	attempt, cancel := context.WithTimeout(ctx, maxAttempt) // without a deadline, nats.go sets one of 5 s
	defer cancel()
	timer := time.AfterFunc(wait, func() {
		awaitIdle(attempt, nc, wait)
		cancel()
	})
	defer timer.Stop()
	err := try(attempt)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return context.DeadlineExceeded
	}
	return err
}

// awaitIdle returns when nothing that was on its way can still be. A ping queues behind all that
// is going up, and its pong behind all that is coming down, so a quick pong shows an idle link.
// On one that stays busy, a first ping pushes the request through and a second its answer.
func awaitIdle(ctx context.Context, nc *nats.Conn, wait time.Duration) {
	for range 2 {
		start := time.Now()
		if nc.FlushWithContext(ctx) != nil {
			return
		}
		idle, linger := time.Since(start) < quickPong, wait
		if idle {
			linger = quickPong // the answer may have come just ahead of the pong
		}
		select {
		case <-time.After(linger):
		case <-ctx.Done():
		}
		if idle {
			return
		}
	}
}

// transientErrors are what the client library reports when a server is lost.
var transientErrors = []error{
	context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded, nats.ErrDisconnected,
	jetstream.ErrNoStreamResponse,
}

func isTransient(js jetstream.JetStream, err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.Code >= 429 && !IsFinal(js, err)
	}
	return slices.ContainsFunc(transientErrors, func(transient error) bool { return errors.Is(err, transient) }) && !IsFinal(js, err)
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
