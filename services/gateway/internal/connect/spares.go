package connect

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/auth/httpauth"
	"github.com/stoker-cluster/stoker/internal/spark/connecturl"
	"github.com/stoker-cluster/stoker/internal/spark/jvm"
	"github.com/stoker-cluster/stoker/services/gateway/internal/submission"
)

// This file keeps servers warm for users who have none. A spare is named by its kind and a number, so several gateways keep the same ones.

const (
	// spareTimeout is how long a spare outlives the last gateway that wants it.
	spareTimeout = 2 * time.Minute
	// replaceAfter lets a user's first query have the machine, before the next spare starts beside it.
	replaceAfter = 10 * time.Second
	// maxRetryAfter bounds the pause after a spare that failed.
	maxRetryAfter = 10 * time.Minute
	// A spare repeats its query so often, which keeps its executor from being let go.
	warmInterval = time.Minute
	// warmUp loads and compiles what most queries need: the planner, generated code, a shuffle, and Arrow.
	warmUp = "select id % 10 as key, count(*), sum(id) from range(100000) group by key order by key"
	// firstRounds is enough for the hottest code to be compiled.
	firstRounds = 3
)

// keepSpares keeps those of the kind that a user gets by default, which changes with the workers' newest release.
// The master stops those of an earlier kind as idle.
func (e *Endpoint) keepSpares(ctx context.Context) {
	for kind := ""; ctx.Err() == nil; {
		keeping, stop := context.WithCancel(ctx)
		var keepers sync.WaitGroup
		for n := 1; kind != "" && n <= e.Spares; n++ {
			spare := events.Service{
				Name: fmt.Sprintf("%s;spare=%s/%d", connecturl.ServicePrefix, kind, n), Kind: kind,
				Spare: true, IdleTimeoutMs: spareTimeout.Milliseconds(),
			}
			keepers.Go(func() { e.keepSpare(keeping, spare) })
		}
		kind = e.nextKind(ctx, kind)
		stop()
		keepers.Wait()
	}
}

// nextKind waits for the default kind to change. It is empty while no worker has a Spark that can serve.
func (e *Endpoint) nextKind(ctx context.Context, current string) string {
	settings := application(e.Settings, connecturl.Options{}).Settings
	for warned := false; ; {
		kind := ""
		runtime, err := e.chooseRuntime(ctx, "", settings)
		switch {
		case submission.IsTransient(err):
			kind = current
		case err != nil && !warned:
			e.Log.Warn("cannot keep spare Connect servers", "error", err)
			warned = true
		case err == nil && runtime != jvm.AnyRuntime:
			kind = kindOf(runtime, "", settings)
		}
		if kind != current || !sleep(ctx, reportInterval) {
			return kind
		}
	}
}

func (e *Endpoint) keepSpare(ctx context.Context, spare events.Service) {
	retryAfter := replaceAfter
	for {
		err := e.runSpare(ctx, spare)
		pause := replaceAfter
		switch {
		case err == nil:
			retryAfter = replaceAfter
		case ctx.Err() != nil || errors.Is(err, errKindChanged) || submission.IsTransient(err):
			pause = reportInterval
		default:
			e.Log.Warn("cannot keep a spare Connect server", "error", err, "retry", retryAfter)
			pause, retryAfter = retryAfter, min(2*retryAfter, maxRetryAfter)
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// runSpare returns once the spare is no more, and without an error if it has been warm.
func (e *Endpoint) runSpare(ctx context.Context, service events.Service) error {
	to := destination{events.GatewayUser, service.Name}
	id, err := e.find(ctx, to)
	if errors.Is(err, errNoServer) {
		id, err = e.start(ctx, wish{caller: caller{Caller: httpauth.Caller{Conn: e.Bus}}}, service)
	}
	if err != nil {
		return err
	}
	spare, taken := context.WithCancel(ctx)
	defer taken()
	go func() {
		e.holdSpare(spare, to, id)
		taken()
	}()
	s, err := e.await(ctx, e.Bus, id, math.MaxInt64)
	if err != nil {
		return err
	}
	defer s.close()
	for round := 1; spare.Err() == nil; round++ {
		// A query that is cut off would be a failed job in the record of the user who has just taken the server.
		if err := s.query(ctx, warmUp); err != nil {
			return fmt.Errorf("%s failed its query: %w", id, err)
		}
		if round == firstRounds {
			e.Log.Info("a spare Connect server is warm", "submission", id)
		}
		if round >= firstRounds {
			sleep(spare, warmInterval)
		}
	}
	return nil
}

// holdSpare keeps a spare from being stopped as idle, and returns when it has ended or is somebody's.
func (e *Endpoint) holdSpare(ctx context.Context, to destination, id string) {
	for sleep(ctx, reportInterval) {
		current, err := e.find(ctx, to)
		if errors.Is(err, errNoServer) || err == nil && current != id {
			return
		}
		_, _ = e.use(ctx, id) // if this is lost, the next will do
	}
}
