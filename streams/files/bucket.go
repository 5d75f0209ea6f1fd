package files

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/streams/names"
)

// Bucket is one partition's files.
type Bucket struct {
	// Budget is how many bytes it may hold, or 0 for any number.
	Budget int64

	js           jetstream.JetStream
	name, stream string
	// secret signs addresses. It is in the bucket's metadata, so that every node has it.
	secret []byte
	// roomSubject is where the partition's owner is asked for room.
	roomSubject string
	turns       chan struct{}
	usage       usage
	pins        pins
}

// Object is a stored file's description.
type Object = jetstream.ObjectInfo

// The keys of an object's metadata.
const (
	metaChannel     = "channel"
	metaAccount     = "account"
	metaName        = "name"
	metaContentType = "content_type"
	metaKind        = "kind"
)

const (
	// requestTime bounds one request to JetStream, and outageTime all the tries of one: enough for a new leader to be elected.
	requestTime, outageTime = 5 * time.Second, 30 * time.Second
	// bulkTime bounds a request whose work grows with the bucket.
	bulkTime = time.Minute
)

// OpenBucket opens a partition's files.
func OpenBucket(ctx context.Context, js jetstream.JetStream, space names.Space, partition int) (*Bucket, error) {
	name := space.FileBucket(partition)
	b := &Bucket{js: js, name: name, stream: names.ObjectStream(name), turns: make(chan struct{}, transfersAtOnce)}
	stream, err := b.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	secret := stream.CachedInfo().Config.Metadata[names.MetaFileSecret]
	if secret == "" {
		return nil, fmt.Errorf("the object store %s is not chatweir's; choose another namespace", name)
	}
	b.secret = []byte(secret)
	b.roomSubject = space.Subject("room", fmt.Sprint(partition), b.sign("room"))
	return b, nil
}

// persist repeats a request until it succeeds, fails for good, or has failed for outageTime.
func persist[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		try, cancel := context.WithTimeout(ctx, requestTime)
		defer cancel()
		result, err := request(try)
		if isFinal(err) {
			return result, backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(web.NewBackoff(50*time.Millisecond, time.Second)), backoff.WithMaxElapsedTime(outageTime))
}

func isFinal(err error) bool {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	return (refused && refusal.Code != 503) || errors.Is(err, nats.ErrConnectionClosed)
}

// open returns a handle of the caller's own, since a handle isn't safe to share.
func (b *Bucket) open(ctx context.Context) (jetstream.Stream, error) {
	return persist(ctx, func(ctx context.Context) (jetstream.Stream, error) { return b.js.Stream(ctx, b.stream) })
}

func (b *Bucket) chunkSubject(upload string) string { return "$O." + b.name + ".C." + upload }

func (b *Bucket) descriptionSubject(id string) string {
	return "$O." + b.name + ".M." + base64.URLEncoding.EncodeToString([]byte(id))
}

// Describe returns a file's description, or [channel.ErrNoFile].
func (b *Bucket) Describe(ctx context.Context, id string) (*Object, error) {
	message, err := b.askLeader(ctx, messageQuery{Last: b.descriptionSubject(id)})
	if err != nil {
		return nil, err
	}
	object := new(Object)
	if err := json.Unmarshal(message.Data, object); err != nil || object.Deleted {
		return nil, channel.ErrNoFile
	}
	return object, nil
}

// subjects returns how many messages each subject that matches filter has.
func (b *Bucket) subjects(ctx context.Context, filter string) (map[string]uint64, error) {
	stream, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, bulkTime)
	defer cancel()
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", b.name, err)
	}
	return info.State.Subjects, nil
}

// List returns all files, finished or not, oldest first.
func (b *Bucket) List(ctx context.Context) ([]Entry, error) {
	prefix := "$O." + b.name + "."
	subjects, err := b.subjects(ctx, prefix+">")
	if err != nil {
		return nil, err
	}
	finished, owners := map[string]Entry{}, map[string]string{}
	for subject := range subjects {
		switch kind, name, _ := strings.Cut(strings.TrimPrefix(subject, prefix), "."); kind {
		case "C":
			key, owner, _ := strings.Cut(name, ".")
			owners[key] = owner
		case "M":
			id, _ := base64.URLEncoding.DecodeString(name) // what is no id is not ours
			if entry, ok := parseID(string(id)); ok {
				finished[entry.Key] = entry
			}
		}
	}
	entries := make([]Entry, 0, len(owners))
	for key, entry := range finished {
		entry.Owner = cmp.Or(owners[key], nobody)
		entries = append(entries, entry)
	}
	for key, owner := range owners {
		if _, ok := finished[key]; !ok && owner != "" {
			entries = append(entries, Entry{Key: key, Owner: owner, Stored: keyTime(key)})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(a.Stored.Compare(b.Stored), strings.Compare(a.Key, b.Key)) })
	return entries, nil
}

// Abandoned reports whether an unfinished upload can no longer finish.
func (b *Bucket) Abandoned(ctx context.Context, upload Entry, now time.Time) (bool, error) {
	newest, err := b.askLeader(ctx, messageQuery{Last: b.chunkSubject(upload.Key + "." + upload.Owner)})
	if errors.Is(err, channel.ErrNoFile) {
		return false, nil
	}
	return err == nil && now.Sub(newest.Time) > 2*longestChunkWait, err
}

// subjectsOf has a file's description first, so that a removal which is cut short leaves no file with half its bytes.
func (b *Bucket) subjectsOf(file Entry) []string {
	chunks := b.chunkSubject(file.Key + "." + file.Owner)
	if file.ID == "" {
		return []string{chunks}
	}
	return []string{b.descriptionSubject(file.ID), chunks}
}

// Remove deletes a file. The bytes of a small one may stay on the disk, in a block that it shares with others.
func (b *Bucket) Remove(ctx context.Context, file Entry) error {
	stream, err := b.open(ctx)
	if err != nil {
		return err
	}
	for _, subject := range b.subjectsOf(file) {
		_, err := persist(ctx, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
		})
		if err != nil {
			return fmt.Errorf("remove a file from %s: %w", b.name, err)
		}
	}
	return nil
}

// Erase deletes a file and overwrites its bytes. It costs about as much as storing the file did.
func (b *Bucket) Erase(ctx context.Context, file Entry) error {
	stream, err := b.open(ctx)
	if err != nil {
		return err
	}
	for _, subject := range b.subjectsOf(file) {
		for {
			message, err := b.askLeader(ctx, messageQuery{Last: subject})
			if errors.Is(err, channel.ErrNoFile) {
				break
			}
			if err == nil {
				err = stream.SecureDeleteMsg(ctx, message.Sequence)
			}
			if err != nil {
				return fmt.Errorf("erase a file from %s: %w", b.name, err)
			}
		}
	}
	return nil
}
