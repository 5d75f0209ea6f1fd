// Package filetest is a [channel.FileStore] in memory, for the tests of connectors and agents.
package filetest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Store holds files in memory. Its zero value is ready, and its ids count up, so that a test repeats exactly.
type Store struct {
	// MaxSize is the size of the largest file, or 0 for 50 MiB.
	MaxSize int64

	mu     sync.Mutex
	files  map[string]storedFile
	stored int
}

type storedFile struct {
	channel, account string
	media            schemas.Media
	content          []byte
}

// For implements [channel.FileStore].
func (s *Store) For(channelName, account string) channel.Files {
	return accountFiles{s, channelName, account}
}

// IDs returns the ids of all files, oldest first.
func (s *Store) IDs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.files))
}

// Remove forgets a file, as its expiry would.
func (s *Store) Remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.files, id)
}

type accountFiles struct {
	store            *Store
	channel, account string
}

func (a accountFiles) Put(_ context.Context, file schemas.Media, content io.Reader) (schemas.Media, error) {
	data, err := io.ReadAll(io.LimitReader(content, a.Limit()+1))
	if err != nil {
		return file, err
	}
	if max(file.Size, int64(len(data))) > a.Limit() {
		return file, channel.ErrTooLarge
	}
	s := a.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		s.files = map[string]storedFile{}
	}
	s.stored++
	file = channel.DescribeFile(file, data)
	file.ID, file.Size = fmt.Sprintf("file-%06d", s.stored), int64(len(data))
	s.files[file.ID] = storedFile{a.channel, a.account, file, data}
	return file, nil
}

func (a accountFiles) find(id string) (storedFile, error) {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	file, found := a.store.files[id]
	if !found || file.channel != a.channel || file.account != a.account {
		return storedFile{}, channel.ErrNoFile
	}
	return file, nil
}

func (a accountFiles) Stat(_ context.Context, id string) (schemas.Media, error) {
	file, err := a.find(id)
	return file.media, err
}

func (a accountFiles) Open(_ context.Context, id string) (io.ReadCloser, error) {
	file, err := a.find(id)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(file.content)), nil
}

func (a accountFiles) Of(_, _ string) channel.Files { return a }

func (a accountFiles) DownloadURL(id string) string { return "http://files.invalid/" + id }

func (a accountFiles) UploadURL() string { return "http://files.invalid/upload" }

func (a accountFiles) Limit() int64 { return cmp.Or(a.store.MaxSize, 50<<20) }
