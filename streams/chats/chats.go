// Package chats keeps the chat logs of connectors that are their own platform, such as web chat.
//
// All of them share one stream, with a subject for each conversation. The stream is made by the
// first append, so a service that has no such connector pays nothing for it.
package chats

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/streams/files"
	"github.com/chatweir/chatweir/streams/names"
)

// DiskShare is the part of limits.disk that the stream may take: one in this many bytes.
const DiskShare = 16

// requestTime bounds one request to JetStream. A leader that has died answers none.
const requestTime = 5 * time.Second

// Store is the stream of all chat logs. To read, copy or erase, it needs only JS and Space.
type Store struct {
	JS    jetstream.JetStream
	Space names.Space
	// StoreID is part of each subject, so that no NATS client can aim an answer at one.
	StoreID  string
	Replicas int
	MaxBytes int64
	// MaxAge returns the present retention, or 0 for none.
	MaxAge func() time.Duration

	mu sync.Mutex
	// stream is nil until it has been found. It is used only for calls that are safe to share.
	stream jetstream.Stream
	// configuredAge is the retention that this node last gave the stream, or nil.
	configuredAge *time.Duration
}

func (s *Store) name() string { return s.Space.ChatStream() }

// find returns the stream, or nil if nothing has been appended yet.
func (s *Store) find(ctx context.Context) (jetstream.Stream, error) {
	s.mu.Lock()
	stream := s.stream
	s.mu.Unlock()
	if stream != nil {
		return stream, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	stream, err := s.JS.Stream(ctx, s.name())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", s.name(), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stream = stream
	return stream, nil
}

// configure makes the stream, or brings its limits up to date.
func (s *Store) configure(ctx context.Context) error {
	age := s.MaxAge()
	s.mu.Lock()
	current := s.configuredAge != nil && *s.configuredAge == age
	s.mu.Unlock()
	if current {
		return nil
	}
	stream, err := s.find(ctx)
	if err != nil {
		return err
	}
	want := jetstream.StreamConfig{
		Name: s.name(), Subjects: []string{s.subject("*")}, Replicas: s.Replicas, MaxBytes: s.MaxBytes, MaxAge: age,
		Duplicates: time.Second, // it must not exceed the age, and no entry has an id
	}
	// A stream that is in place is left alone: an update needs more of the cluster to be up than its use does.
	var have jetstream.StreamConfig
	if stream != nil {
		have = stream.CachedInfo().Config
	}
	s.mu.Lock()
	reloaded := s.configuredAge != nil
	s.mu.Unlock()
	if reloaded || have.MaxAge != age || have.MaxBytes != want.MaxBytes || have.Replicas != want.Replicas {
		if _, err := s.JS.CreateOrUpdateStream(ctx, want); err != nil {
			return fmt.Errorf("configure %s: %w", s.name(), err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configuredAge = &age
	return nil
}

// A conversation's subject ends with a tag that doesn't show whose it is.
func (s *Store) subject(tag string) string { return s.Space.Subject("chat", s.StoreID, tag) }

// Append adds an entry to the conversation that has a tag.
func (s *Store) Append(ctx context.Context, tag string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	if err := s.configure(ctx); err != nil {
		return err
	}
	if _, err := s.JS.Publish(ctx, s.subject(tag), data); err != nil {
		return fmt.Errorf("append to %s: %w", s.name(), err)
	}
	return nil
}

// messages yields those that have a tag, or with "*" all. It asks the leader for each, since a replica may lag.
func (s *Store) messages(ctx context.Context, tag string, from uint64) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		stream, err := s.find(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		if stream == nil {
			return
		}
		subject := strings.TrimSuffix(stream.CachedInfo().Config.Subjects[0], "*") + tag
		for next := max(from, 1); ; {
			request, cancel := context.WithTimeout(ctx, requestTime)
			message, err := stream.GetMsg(request, next, jetstream.WithGetMsgSubject(subject))
			cancel()
			switch {
			case errors.Is(err, jetstream.ErrMsgNotFound):
				return
			case err != nil:
				yield(nil, fmt.Errorf("read %s: %w", s.name(), err))
				return
			case !yield(message, nil):
				return
			}
			next = message.Sequence + 1
		}
	}
}

// Each visits every entry, oldest first, with the tag that [Store.Append] takes. It is for backups.
func (s *Store) Each(ctx context.Context, visit func(tag string, data []byte) error) error {
	for message, err := range s.messages(ctx, "*", 0) {
		if err == nil {
			err = visit(message.Subject[strings.LastIndex(message.Subject, ".")+1:], message.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Erase removes one conversation, and overwrites its bytes.
func (s *Store) Erase(ctx context.Context, channelName, account, conversation string) error {
	for message, err := range s.messages(ctx, files.OwnerTag(channelName, account, conversation), 0) {
		if err != nil {
			return err
		}
		stream, err := s.find(ctx)
		if err == nil {
			err = stream.SecureDeleteMsg(ctx, message.Sequence)
		}
		if err != nil {
			return fmt.Errorf("erase from %s: %w", s.name(), err)
		}
	}
	return nil
}

// For returns the chat log of one account.
func (s *Store) For(channelName, account string) channel.ChatLog {
	return accountLog{s, channelName, account}
}

type accountLog struct {
	store            *Store
	channel, account string
}

func (l accountLog) Append(ctx context.Context, conversation string, data []byte) error {
	return l.store.Append(ctx, files.OwnerTag(l.channel, l.account, conversation), data)
}

func (l accountLog) Read(ctx context.Context, conversation string, from uint64) iter.Seq2[channel.ChatEntry, error] {
	return func(yield func(channel.ChatEntry, error) bool) {
		for message, err := range l.store.messages(ctx, files.OwnerTag(l.channel, l.account, conversation), from) {
			if err != nil {
				yield(channel.ChatEntry{}, err)
				return
			}
			if !yield(channel.ChatEntry{Position: message.Sequence, Data: message.Data}, nil) {
				return
			}
		}
	}
}
