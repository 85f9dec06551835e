// Package artifact keeps programs and files in the cluster, addressed by their
// SHA-256.
//
// A file is stored under its owner's name and its digest, which the bus lets no
// other user write or read (but see [Read]), as numbered parts of one message each. An empty part
// follows them: it says that they are all there, and its age is the time since the
// file was last used.
package artifact

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/bus"
	"github.com/stoker-cluster/stoker/internal/bus/streams"
)

const (
	// MaxSize is the largest file that can be shipped.
	MaxSize = 16 << 30

	// PartSize is that of all of a file's parts but the last.
	PartSize = 512 << 10
	// begunMark names an empty part that precedes several. If it is gone by the end of
	// the upload, so are parts that followed it.
	begunMark = "begun"
	// CompleteMark names the part that follows the others.
	CompleteMark = "whole"
	// replicaLag is how long a part that is not found may be on its way to the node
	// that was asked.
	replicaLag = 5 * time.Second
	// touchAfter is the age at which using a file marks it as used again.
	touchAfter = time.Hour
)

// Owner returns the name under which a party's files are stored. A gateway's are those of its anonymous callers.
func Owner(p events.Party) string {
	if p.Role == events.RoleGateway {
		return events.GatewayUser
	}
	return p.ID
}

func isOwner(name string) bool { return events.IsToken(name) || name == events.GatewayUser }

// Stat returns the artifact that a file would be, but for its digest, or why it cannot be one.
func Stat(path string) (events.Artifact, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return events.Artifact{}, err
	case !info.Mode().IsRegular():
		return events.Artifact{}, fmt.Errorf("%s is not a regular file; name a file, or pack a directory into one", path)
	case info.Size() > MaxSize:
		return events.Artifact{}, fmt.Errorf("%s is over the limit of %d GiB for a shipped file; put it on shared storage", path, MaxSize>>30)
	}
	return events.Artifact{Name: filepath.Base(path), Size: info.Size(), Executable: info.Mode()&0o111 != 0}, nil
}

// Describe reads a file and returns the artifact that it would be.
func Describe(path string) (events.Artifact, error) {
	a, err := Stat(path)
	if err != nil {
		return a, err
	}
	file, err := os.Open(path)
	if err != nil {
		return events.Artifact{}, err
	}
	defer file.Close()
	digest := sha256.New()
	a.Size, err = io.Copy(digest, file)
	a.SHA256 = hex.EncodeToString(digest.Sum(nil))
	return a, err
}

func getMark(ctx context.Context, c *bus.Conn, subject string) (streams.Message, error) {
	return streams.Last(ctx, c.JetStream(), streams.Artifacts, subject)
}

// awaitPart reads a part that should be there.
func awaitPart(ctx context.Context, c *bus.Conn, subject string) (streams.Message, error) {
	return backoff.Retry(ctx, func() (streams.Message, error) {
		part, err := streams.Last(ctx, c.JetStream(), streams.Artifacts, subject)
		if err != nil && (!errors.Is(err, jetstream.ErrMsgNotFound) || !streams.MayBeClustered(c.JetStream())) {
			err = backoff.Permanent(err)
		}
		return part, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(replicaLag))
}

// Download writes an artifact's content to w and checks its digest. After an
// error, what was written is to be thrown away. A damaged copy is reported to the master,
// which removes it so that the file can be uploaded again.
func Download(ctx context.Context, c *bus.Conn, a events.Artifact, w io.Writer) (err error) {
	if !isOwner(a.Owner) || !events.IsToken(a.SHA256) {
		return fmt.Errorf("%s was never uploaded; submit again: %w", a.Name, events.NotFound)
	}
	release, err := c.HoldStreams()
	if err != nil {
		return err
	}
	defer release()
	digest := sha256.New()
	for n := int64(0); err == nil && n < parts(a); n++ {
		var part streams.Message
		part, err = awaitPart(ctx, c, subject(a, strconv.FormatInt(n, 10)))
		if err == nil {
			_, err = io.MultiWriter(w, digest).Write(part.Data)
		}
	}
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		discard(ctx, c, a)
		return fmt.Errorf("the cluster no longer has %s; submit again: %w", a.Name, events.NotFound)
	case err == nil && hex.EncodeToString(digest.Sum(nil)) != a.SHA256:
		discard(ctx, c, a)
		return fmt.Errorf("the cluster's copy of %s does not match its digest; submit again: %w", a.Name, events.NotFound)
	}
	return streams.Explain("fetching "+a.Name, err)
}

// Head returns the start of a file that [Reuse] has found, up to [PartSize].
func Head(ctx context.Context, c *bus.Conn, a events.Artifact) ([]byte, error) {
	if a.Size == 0 {
		return nil, nil
	}
	part, err := awaitPart(ctx, c, subject(a, "0"))
	return part.Data, streams.Explain("reading "+a.Name, err)
}

// Read is [Download] for a user. A file of another's comes from the master, which serves those
// of teammates if it isolates users.
func Read(ctx context.Context, c *bus.Conn, a events.Artifact, w io.Writer) error {
	if !c.Authenticates() || a.Owner == Owner(c.Self()) {
		return Download(ctx, c, a, w)
	}
	digest := sha256.New()
	for n := range parts(a) {
		data, err := askMaster(ctx, c, subject(a, strconv.FormatInt(n, 10)))
		if err == nil {
			_, err = io.MultiWriter(w, digest).Write(data)
		}
		if err != nil {
			return fmt.Errorf("fetching %q: %w", a.Name, err)
		}
	}
	if hex.EncodeToString(digest.Sum(nil)) != a.SHA256 {
		return fmt.Errorf("the cluster's copy of %q does not match its digest; ask its owner for it", a.Name)
	}
	return nil
}

func askMaster(ctx context.Context, c *bus.Conn, part string) ([]byte, error) {
	for m, err := range streams.Read(ctx, c.JetStream(), streams.Query{Stream: streams.Logs, Subject: part}) {
		return m.Data, err
	}
	return nil, errors.New("it is gone, or this cluster lacks --isolate and so gives a file only to its owner; ask them for it")
}

func parts(a events.Artifact) int64 { return (a.Size + PartSize - 1) / PartSize }

func subject(a events.Artifact, part string) string {
	return streams.ArtifactSubject(a.Owner, a.SHA256, part)
}
