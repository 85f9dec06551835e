// Package streams lays out what a cluster keeps in JetStream: the journal, the
// audit, log, span and artifact streams.
package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stoker-cluster/stoker/events"
)

// A restore marks the journal in its stream's metadata: with RestoringKey until it
// is complete, and with the new cluster's ID under ClusterKey.
const RestoringKey, ClusterKey = "stoker.restoring", "stoker.cluster"

// JournalConfig describes the master's journal. It has no limit of age or size,
// and no direct reads, so that the stream's leader answers each.
func JournalConfig(replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: Journal, Subjects: []string{"stoker.journal.>"}, Replicas: replicas, DenyDelete: true}
}

// AuditConfig describes the audit stream, which the master trims itself.
func AuditConfig(replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: events.AuditStream, Subjects: []string{"stoker.audit.>"}, Replicas: replicas, AllowAtomicPublish: true, DenyDelete: true,
		AllowDirect: true, RePublish: announce("stoker.audit.>", false),
	}
}

// Stored is the subject on which a stream announces a message that it has stored.
func Stored(subject string) string { return "stoker.stored." + strings.TrimPrefix(subject, "stoker.") }

func announce(subjects string, headersOnly bool) *jetstream.RePublish {
	return &jetstream.RePublish{Source: subjects, Destination: Stored(subjects), HeadersOnly: headersOnly}
}

// The names of the streams.
const (
	Journal   = "STOKER_JOURNAL"
	Logs      = "STOKER_LOGS"
	Spans     = "STOKER_SPANS"
	Artifacts = "STOKER_ARTIFACTS"
)

// SpanSubject is where a party sends its spans of one trace.
func SpanSubject(traceID string, from events.Party) string {
	return "stoker.spans." + traceID + "." + string(from.Role) + "." + from.ID
}

// SpanFilter matches the spans of one trace.
func SpanFilter(traceID string) string { return "stoker.spans." + traceID + ".>" }

// LogSubject is where a worker ships output. A part may be empty, or "*" to make
// a filter.
func LogSubject(worker, submission, app string) string {
	return "stoker.logs." + worker + "." + cmp.Or(submission, "-") + "." + cmp.Or(app, "-")
}

// Submitter stands for the worker in the [LogSubject] of a client-mode driver.
const Submitter = "submitter"

// ArtifactSubject is where a user stores one part of a file. A part may be "*" to
// make a filter.
func ArtifactSubject(owner, digest, part string) string {
	return "stoker.artifact." + owner + "." + digest + "." + part
}

// Limits bound the streams. Past a bound the oldest messages go, until a master divides
// the stream between users.
type Limits struct {
	// Replicas is the number of copies; 0 is as [Replicas] says.
	Replicas int
	// LogBytes and SpanBytes default to 1 GiB and 256 MiB.
	LogBytes, SpanBytes int64
}

// The sizes of the log and span streams, unless they are set.
const DefaultLogBytes, DefaultSpanBytes = 1 << 30, 256 << 20

// DiagnosticsAge is how long logs and spans are kept at most.
const DiagnosticsAge = 7 * 24 * time.Hour

// Ensure creates what is missing and applies the limits.
func Ensure(ctx context.Context, js jetstream.JetStream, l Limits) error {
	replicas := Replicas(js, l.Replicas)
	// Logs and spans are not worth a sync each, which would slow the journal.
	// Only a stream with one replica may opt out.
	persist := jetstream.AsyncPersistMode
	if replicas > 1 {
		persist = jetstream.DefaultPersistMode
	}
	for _, config := range []jetstream.StreamConfig{
		AuditConfig(replicas),
		{Name: Logs, Subjects: []string{"stoker.logs.>"}, MaxBytes: cmp.Or(l.LogBytes, DefaultLogBytes), MaxAge: DiagnosticsAge, PersistMode: persist, RePublish: announce("stoker.logs.>", true)},
		{Name: Spans, Subjects: []string{"stoker.spans.>"}, MaxBytes: cmp.Or(l.SpanBytes, DefaultSpanBytes), MaxAge: DiagnosticsAge, PersistMode: persist},
		{Name: Artifacts, Subjects: []string{ArtifactSubject("*", "*", "*")}, MaxMsgsPerSubject: 1},
	} {
		config.Replicas, config.AllowDirect = replicas, true
		if _, err := EnsureStream(ctx, js, config); err != nil {
			return err
		}
	}
	return nil
}

// MaxReplicas is JetStream's limit.
const MaxReplicas = 5

// Replicas returns the number of copies that was asked for or, for 0, three on a
// NATS cluster and one on a single server.
func Replicas(js jetstream.JetStream, asked int) int {
	if MayBeClustered(js) {
		return cmp.Or(asked, 3)
	}
	return cmp.Or(asked, 1)
}

// EnsureStream creates a stream, or updates its limit if that has changed.
func EnsureStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, config)
	} else if err == nil && config.MaxBytes > 0 && stream.CachedInfo().Config.MaxBytes != config.MaxBytes {
		current := stream.CachedInfo().Config
		current.MaxBytes = config.MaxBytes
		stream, err = js.UpdateStream(ctx, current)
	}
	if err == nil && config.AllowAtomicPublish && !stream.CachedInfo().Config.AllowAtomicPublish {
		err = errTooOld
	}
	return stream, Explain("setting up the stream "+config.Name, err)
}

// ReplaceStream deletes a stream, if it is there, and creates it empty.
func ReplaceStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (stream jetstream.Stream, err error) {
	err = Retry(ctx, js, WriteWait, func(ctx context.Context) error {
		if err := js.DeleteStream(ctx, config.Name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		stream, err = js.CreateStream(ctx, config)
		return err
	})
	return stream, Explain("replacing the stream "+config.Name, err)
}

// Explain says what was being done when JetStream failed and, where the cause is
// a common one, what to do. It returns nil for nil.
func Explain(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, events.Forbidden): // which says all that there is to say
		return err
	case IsFull(err):
		return fmt.Errorf("%s: the bus's disk is full (%w); free some space there", doing, err)
	case errors.Is(err, nats.ErrReconnectBufExceeded): // nothing is buffered while the bus is away
		return fmt.Errorf("%s: %w", doing, lostBus{err})
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return fmt.Errorf("%s: %w; start nats-server with -js, or use stoker bus", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// lostBus matches its cause, and [events.Unavailable].
type lostBus struct{ cause error }

func (lostBus) Error() string     { return "lost the bus; check that it runs" }
func (l lostBus) Unwrap() []error { return []error{l.cause, events.Unavailable} }

// IsFull reports whether JetStream failed for lack of space.
func IsFull(err error) bool {
	const insufficientResources, insufficientStorage = 10023, 10047
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (api.ErrorCode == insufficientResources || api.ErrorCode == insufficientStorage ||
		strings.Contains(api.Description, "no space left"))
}

// IsAtBound reports whether a stream refused a message because it has reached its size.
func IsAtBound(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && strings.Contains(api.Description, "maximum bytes exceeded")
}

var errTooOld = errors.New("the NATS server has no atomic publish; use nats-server 2.12 or later")

// IsFinal reports whether trying again is of no use, unlike
// when a cluster of servers has yet to elect a leader.
func IsFinal(js jetstream.JetStream, err error) bool {
	const notClustered = 10074
	if IsAtBound(err) {
		return true
	}
	if MayBeClustered(js) { // a node that starts or stops gives the same errors
		return errors.Is(err, errTooOld)
	}
	api, refused := errors.AsType[*jetstream.APIError](err)
	return errors.Is(err, errTooOld) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) ||
		IsFull(err) || refused && api.ErrorCode == notClustered
}
