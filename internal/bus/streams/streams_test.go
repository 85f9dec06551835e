package streams_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/bus/busserver"
	"github.com/stoker-cluster/stoker/internal/bus/streams"
	"github.com/stoker-cluster/stoker/internal/testing/bustest"
)

func start(t *testing.T) jetstream.JetStream {
	return bustest.Connect(t, bustest.Start(t), events.User("ann")).JetStream()
}

func log(t *testing.T, js jetstream.JetStream, app, text string) {
	t.Helper()
	if _, err := js.Publish(t.Context(), streams.LogSubject("w1", "", app), []byte(text)); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, js jetstream.JetStream, q streams.Query, each func()) (texts []string) {
	t.Helper()
	q.Stream = streams.Logs
	for m, err := range streams.Read(t.Context(), js, q) {
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(m.Data))
		each()
	}
	return texts
}

func TestReadSelects(t *testing.T) {
	js := start(t)
	log(t, js, "app-1", "a")
	log(t, js, "app-2", "b")
	since := time.Now()
	log(t, js, "app-1", "c")
	for _, c := range []struct {
		query streams.Query
		want  string
	}{
		{streams.Query{}, "abc"},
		{streams.Query{Subject: streams.LogSubject("*", "*", "app-1")}, "ac"},
		{streams.Query{Subject: streams.LogSubject("*", "*", "app-3")}, ""},
		{streams.Query{From: 2}, "bc"},
		{streams.Query{From: 4}, ""},
		{streams.Query{Since: since}, "c"},
	} {
		if got := strings.Join(read(t, js, c.query, func() {}), ""); got != c.want {
			t.Errorf("%+v gives %q, want %q", c.query, got, c.want)
		}
	}
}

func TestFollowingMissesNothingStoredBeforeItsEnd(t *testing.T) {
	js := start(t)
	log(t, js, "app-1", "a")
	until, seen := make(chan struct{}), 0
	got := read(t, js, streams.Query{Until: until}, func() {
		seen++
		switch seen {
		case 1:
			log(t, js, "app-1", "b")
		case 2:
			log(t, js, "app-1", "c")
			close(until)
		}
	})
	if !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
}

func TestALowerLimitDropsTheOldest(t *testing.T) {
	js := start(t)
	for _, letter := range []string{"a", "b", "c"} {
		log(t, js, "app-1", strings.Repeat(letter, 1000))
	}
	if err := streams.Ensure(t.Context(), js, streams.Limits{LogBytes: 2500}); err != nil {
		t.Fatal(err)
	}
	if got := read(t, js, streams.Query{}, func() {}); len(got) != 2 || got[0][0] != 'b' {
		t.Errorf("got %.1q", got)
	}
}

func TestAFullDiskIsNamed(t *testing.T) {
	_, err := streams.EnsureStream(t.Context(), start(t), jetstream.StreamConfig{Name: "HUGE", MaxBytes: 1<<63 - 1<<40})
	if !streams.IsFull(err) || !strings.Contains(err.Error(), "free some space") {
		t.Errorf("got %v", err)
	}
}

func TestALostConnectionIsNamedAndNotTakenForASingleServer(t *testing.T) {
	server, err := busserver.Start(busserver.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	js := bustest.Connect(t, server.URL(), events.User("ada")).JetStream()
	if streams.MayBeClustered(js) {
		t.Error("a single server may be a cluster")
	}
	lost := js.Conn().StatusChanged(nats.RECONNECTING)
	server.Stop()
	<-lost
	if !streams.MayBeClustered(js) {
		t.Error("a bus that is away is known to be a single server")
	}
	_, err = js.Stream(t.Context(), streams.Logs)
	if err = streams.Explain("reading", err); !errors.Is(err, events.Unavailable) || !strings.Contains(err.Error(), "lost the bus") {
		t.Errorf("a read fails with %v", err)
	}
}
