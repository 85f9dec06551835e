package streams

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stoker-cluster/stoker/events"
)

// Cursor describes a master's consumer that reads on from a sequence. It stores nothing, so
// it works on a full disk, and it goes once it has been unused for a while.
func Cursor(from uint64, unused time.Duration) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: unused,
	}
}

// [Read] uses no consumer. Only a master may create one, because a consumer can be told
// to deliver to any subject. Readers use these two calls of the JetStream API instead,
// each followed by a stream's name. Any replica answers the first, and the stream's
// leader the second.
const DirectGet, LeaderGet = "DIRECT.GET.", "STREAM.MSG.GET."

// ReaderAPI replaces the prefix $JS.API. for everyone but masters, on a bus with
// authentication.
const ReaderAPI = "stoker.js."

// OwnedReads lists the subjects on which users and consoles read the streams whose
// subjects do not say who owns a message.
func OwnedReads() (subjects []string) {
	for _, stream := range []string{events.AuditStream, Logs, Spans} {
		subjects = append(subjects, ReaderAPI+DirectGet+stream, ReaderAPI+LeaderGet+stream)
	}
	return subjects
}

func api(js jetstream.JetStream) string {
	return strings.TrimSuffix(cmp.Or(js.Options().APIPrefix, jetstream.DefaultAPIPrefix), ".") + "."
}

const (
	// A batch ends at this count, or at a size that suits the link.
	batchMessages                = 1000
	minBatchBytes, maxBatchBytes = 64 << 10, 4 << 20
	// A read that waits is woken by its stream's announcements. Since one can be lost, it
	// also polls. The pause is the time since the last message, within these bounds.
	minPoll, maxPoll = 20 * time.Millisecond, time.Second
)

// A Query selects messages of a stream.
type Query struct {
	Stream string
	// Subject is a filter; empty selects all.
	Subject string
	// From is the first sequence wanted, and Since the earliest time. Set one at most.
	From  uint64
	Since time.Time
	// Until, if set, makes the read wait for new messages until it is closed.
	// What was stored by then is still read.
	Until <-chan struct{}
	// DataOnly lets all of a message but its Data be left out. The rest adds a third to a small one.
	DataOnly bool
}

// A Message is one that a stream holds.
type Message struct {
	Sequence uint64
	Subject  string
	Time     time.Time
	Header   map[string][]string
	Data     []byte
}

// Read yields the messages that a query selects, in order, and ends after an
// error. One that waits outlasts any outage.
func Read(ctx context.Context, js jetstream.JetStream, q Query) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		announcements, woken := listener{heard: make(chan struct{}, 1)}, false
		defer announcements.stop()
		pace := Pace{Min: minBatchBytes, Max: maxBatchBytes}
		for lastMessage, answered := time.Now(), false; ; {
			if q.Until != nil {
				announcements.listen(js.Conn(), q.Subject)
			}
			var batch []Message
			var more, mayLag bool
			err := Retry(ctx, js, RequestWait, func(ctx context.Context) (err error) {
				batch, more, err = q.fetch(ctx, js, &pace)
				mayLag = MayBeClustered(js)
				if err == nil && len(batch) == 0 && (q.Until == nil || woken) && mayLag {
					batch, err = q.askLeader(ctx, js) // the replica that answered may be behind
				}
				return err
			})
			// Where users are isolated the master answers, and it may be restarting.
			masterAway := answered && api(js) == ReaderAPI && errors.Is(err, nats.ErrNoResponders)
			answered = answered || err == nil
			if err != nil && (q.Until == nil || ctx.Err() != nil || !isTransient(js, err) && !masterAway) {
				yield(Message{}, Explain("reading the stream "+q.Stream, missing(err)))
				return
			}
			for _, m := range batch {
				q.From, q.Since = m.Sequence+1, time.Time{}
				lastMessage = time.Now()
				if !yield(m, nil) {
					return
				}
			}
			switch {
			case more, len(batch) > 0 && mayLag:
			case q.Until == nil:
				return
			default:
				woken = false
				select {
				case <-announcements.heard:
					woken = true
				case <-time.After(min(max(time.Since(lastMessage), minPoll), maxPoll)):
				case <-q.Until:
					q.Until = nil
				case <-ctx.Done():
				}
			}
		}
	}
}

// A listener hears one announcement at a time. To hear them all would be to get the stream twice.
type listener struct {
	sub   *nats.Subscription
	heard chan struct{}
}

// listen signals the next announcement of a message that a filter selects.
func (l *listener) listen(nc *nats.Conn, filter string) {
	if l.sub.IsValid() {
		return
	}
	l.sub, _ = nc.Subscribe(Stored(cmp.Or(filter, ">")), func(*nats.Msg) { // a failure is the read's too
		select {
		case l.heard <- struct{}{}:
		default:
		}
	})
	_ = l.sub.AutoUnsubscribe(1)
}

func (l *listener) stop() { _ = l.sub.Unsubscribe() }

func missing(err error) error {
	if errors.Is(err, nats.ErrNoResponders) {
		return jetstream.ErrStreamNotFound
	}
	return err
}

func (q Query) request(batch, maxBytes int) []byte {
	if q.Since.IsZero() {
		q.From = max(q.From, 1)
	}
	body, _ := json.Marshal(struct {
		Sequence uint64    `json:"seq,omitempty"`
		Since    time.Time `json:"start_time,omitzero"`
		Filter   string    `json:"next_by_subj"`
		Batch    int       `json:"batch,omitempty"`
		MaxBytes int       `json:"max_bytes,omitempty"`
		DataOnly bool      `json:"no_hdr,omitempty"`
	}{q.From, q.Since, cmp.Or(q.Subject, ">"), batch, maxBytes, q.DataOnly && batch > 0})
	return body
}

// fetch returns the next batch, and whether more messages follow it.
func (q Query) fetch(ctx context.Context, js jetstream.JetStream, pace *Pace) (batch []Message, more bool, err error) {
	nc := js.Conn()
	answers, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	start, size := time.Now(), 0
	defer func() { pace.Moved(size, time.Since(start)) }()
	if err := nc.PublishRequest(api(js)+DirectGet+q.Stream, answers.Subject, q.request(batchMessages, pace.Size())); err != nil {
		return nil, false, err
	}
	for {
		msg, err := answers.NextMsgWithContext(ctx)
		if err == nil && len(msg.Header) == 0 {
			batch, size = append(batch, Message{Data: msg.Data}), size+len(msg.Data)
			continue
		}
		m, status, err := unwrap(msg, err)
		switch {
		case err != nil && len(batch) > 0 && !q.DataOnly:
			return batch, true, nil // what came before the link broke is kept
		case err != nil || status == noMessage:
			return nil, false, err
		case status == endOfBatch && len(batch) > 0:
			// The last sequence, from which the read goes on, is given here even if messages come without theirs.
			batch[len(batch)-1].Sequence, err = strconv.ParseUint(msg.Header.Get("Nats-Last-Sequence"), 10, 64)
			return batch, msg.Header.Get("Nats-Num-Pending") != "0", err
		case status == endOfBatch:
			return nil, false, nil
		}
		batch, size = append(batch, m), size+len(m.Data)
	}
}

// askLeader returns the next message, if there is one.
func (q Query) askLeader(ctx context.Context, js jetstream.JetStream) ([]Message, error) {
	msg, err := js.Conn().RequestWithContext(ctx, api(js)+LeaderGet+q.Stream, q.request(0, 0))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Seq        uint64
			Subject    string
			Time       time.Time
			Hdrs, Data []byte
		}
	}
	switch err := json.Unmarshal(msg.Data, &answer); {
	case err != nil:
		return nil, err
	case answer.Error != nil && answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return nil, nil
	case answer.Error != nil:
		return nil, answer.Error
	}
	stored := answer.Message
	header, _ := nats.DecodeHeadersMsg(stored.Hdrs) // there may be none
	return []Message{{stored.Seq, stored.Subject, stored.Time, header, stored.Data}}, nil
}

// The statuses of a direct get that are no failure.
const endOfBatch, noMessage = "204", "404"

// refused is the status with which an isolating master denies a read.
const refused = "403"

func unwrap(msg *nats.Msg, err error) (m Message, status string, _ error) {
	if err != nil {
		return m, "", err
	}
	m = Message{Subject: msg.Header.Get(jetstream.SubjectHeader), Header: msg.Header, Data: msg.Data}
	// The server's headers follow any of the same name that the message's sender wrote.
	last := func(name string) string {
		values := append([]string{""}, msg.Header.Values(name)...)
		return values[len(values)-1]
	}
	status = msg.Header.Get("Status")
	if last(jetstream.SequenceHeader) == "" {
		if status == refused {
			err = events.Refused{Code: events.Forbidden, Reason: msg.Header.Get("Description")}
		} else if status != endOfBatch && status != noMessage {
			err = fmt.Errorf("the bus answers %s %s", status, msg.Header.Get("Description"))
		}
		return m, status, err
	}
	m.Sequence, err = strconv.ParseUint(last(jetstream.SequenceHeader), 10, 64)
	if err == nil {
		m.Time, err = time.Parse(time.RFC3339Nano, last(jetstream.TimeStampHeaer))
	}
	return m, "", err
}

// Last returns the newest message that some replica has on a subject, or
// [jetstream.ErrMsgNotFound].
func Last(ctx context.Context, js jetstream.JetStream, stream, subject string) (m Message, err error) {
	var status string
	err = Retry(ctx, js, RequestWait, func(ctx context.Context) (err error) {
		m, status, err = unwrap(js.Conn().RequestWithContext(ctx, api(js)+DirectGet+stream+"."+subject, nil))
		return err
	})
	if err == nil && status != "" {
		err = jetstream.ErrMsgNotFound
	}
	return m, missing(err)
}
