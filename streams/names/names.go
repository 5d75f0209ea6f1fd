// Package names holds the names of chatweir's subjects, streams and headers.
package names

import (
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
)

// Space is a namespace: the first token of every subject.
type Space string

// QueueGroup is the queue group of connectors, agents, hooks and chatweir's own nodes.
const QueueGroup = "chatweir"

// Headers of a raw message.
const (
	// RefHeader is a UUIDv7 that becomes the ref of the message's first event.
	RefHeader = "Chatweir-Ref"
	// MetaHeader holds a JSON object of strings, and marks the message as one payload of a platform.
	MetaHeader = "Chatweir-Meta"
	// SizesHeader marks a message as several payloads, back to back. It holds their lengths in bytes, with commas between.
	SizesHeader = "Chatweir-Sizes"
	// TraceHeader is the W3C trace context.
	TraceHeader = "traceparent"
)

// Keys of the raw stream's metadata, which describes the whole store.
const (
	MetaFormat     = "chatweir_format"
	MetaPartitions = "chatweir_partitions"
	MetaStoreID    = "chatweir_store"
	MetaRestoring  = "chatweir_restoring"
)

// MetaFileSecret is the key, in the metadata of a bucket of files, of the secret that signs their addresses.
const MetaFileSecret = "chatweir_secret"

// RefSkew is how far the time in a RefHeader may be from the server's.
const RefSkew = time.Hour

// Subject joins tokens under the namespace.
func (s Space) Subject(tokens ...string) string { return string(s) + "." + strings.Join(tokens, ".") }

// Raw is where an account's events are published.
func (s Space) Raw(channel, account string) string { return s.Subject("raw", channel, account) }

// Partitioned matches the raw messages of one partition, as the raw stream stores them.
func (s Space) Partitioned(partition int) string {
	return s.Subject("in", fmt.Sprint(partition), "*", "*")
}

// Address returns the channel and account that a subject ends with.
func Address(subject string) (channel, account string) {
	tokens := strings.Split(subject, ".")
	return tokens[len(tokens)-2], tokens[len(tokens)-1]
}

// Log is the subject of a stage's log. It ends with the store's id, which only
// those who may read the store know: so nobody else can aim an answer at it.
func (s Space) Log(partition int, stage record.Stage, storeID string) string {
	return s.Subject("log", fmt.Sprint(partition), stage.String(), storeID)
}

func (s Space) stream(name string) string { return strings.ToUpper(string(s) + "_" + name) }

// RawStream, EventStream and LeaseBucket name the stores that all partitions share.
func (s Space) RawStream() string   { return s.stream("raw") }
func (s Space) EventStream() string { return s.stream("events") }
func (s Space) LeaseBucket() string { return s.stream("leases") }

// ChatStream names the stream of the chat logs.
func (s Space) ChatStream() string { return s.stream("chats") }

// SnapshotBucket names the object store of a partition's snapshots.
func (s Space) SnapshotBucket(partition int) string {
	return s.stream(fmt.Sprint("snapshots_", partition))
}

// FileBucket names the object store of a partition's files.
func (s Space) FileBucket(partition int) string { return s.stream(fmt.Sprint("files_", partition)) }

// ObjectStream names the stream that holds an object store.
func ObjectStream(bucket string) string { return "OBJ_" + bucket }

// LogStream names the stream of a stage's log.
func (s Space) LogStream(partition int, stage record.Stage) string {
	return s.stream(fmt.Sprintf("log_%d_%s", partition, stage))
}

// Partition returns the partition that holds an account. It is the hash that
// the raw stream's subject transform computes in the server.
func Partition(channel, account string, partitions int) int {
	hash := fnv.New32a()
	hash.Write([]byte(channel + account))
	return int(hash.Sum32() % uint32(partitions))
}
