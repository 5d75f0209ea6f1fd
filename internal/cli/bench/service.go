package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/streams/names"
)

// service is the child process under test.
type service struct {
	binary, dir string
	url, http   string
	// space is new for each run, so that it touches nothing else on an outside server.
	space   names.Space
	outside bool
	cmd     *exec.Cmd
	exited  chan struct{}
}

const configFormat = `
namespace: %s
http: {listen: '%s'}
agents: {bench: {type: nats}, stuck: {type: nats, timeout: 24h}}
default_agent: bench
bindings: [{agent: stuck, match: {channel: stuck}}]
channels:
  live: &open {"*": {dm: {policy: open}, delivery: {max_length: 0}}}
  stuck: *open
  absent: *open
  failing: *open
`

func newService(options Options) (*service, error) {
	dir, err := os.MkdirTemp(options.Dir, "chatweir-bench")
	if err != nil {
		return nil, err
	}
	s := &service{binary: options.Binary, dir: dir, space: names.Space("bench-" + strings.ToLower(rand.Text()[:8]))}
	addrs, err := freeAddrs(2)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	yaml := options.Config + fmt.Sprintf(configFormat, s.space, addrs[0])
	cfg, err := config.Parse("the bench's config", []byte(yaml))
	if err == nil {
		if s.http, s.url, s.outside = addrs[0], cfg.NATS.URL, cfg.NATS.URL != ""; !s.outside {
			s.url, yaml = "nats://"+addrs[1], yaml+"nats: {listen: '"+addrs[1]+"'}\n"
		}
		err = os.WriteFile(filepath.Join(dir, "chatweir.yaml"), []byte(yaml), 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

func freeAddrs(n int) (addrs []string, _ error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}

func (s *service) logPath() string { return filepath.Join(s.dir, "service.log") }

func (s *service) start(ctx context.Context) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := exec.Command(s.binary, "serve", "--config", "chatweir.yaml"), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	go func() { _ = cmd.Wait(); close(exited) }() // its log says why it ended
	client := http.Client{Timeout: time.Second}
	for {
		if response, err := client.Get("http://" + s.http + "/readyz"); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-exited:
			return errors.New("the service exited")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *service) kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // it may have exited
		<-s.exited
	}
}

// close ends the service and removes all that it stored. After a failure it returns the end of the service's log.
func (s *service) close(failed bool) (err error) {
	s.kill()
	if log, _ := os.ReadFile(s.logPath()); failed && len(log) > 0 {
		err = fmt.Errorf("the service's log ends:\n%s", log[max(0, len(log)-2048):])
	}
	if s.outside {
		err = errors.Join(err, s.deleteStreams())
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

func (s *service) deleteStreams() error {
	conn, err := nats.Connect(s.url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	list := js.StreamNames(ctx)
	var ours []string
	for name := range list.Name() {
		if strings.Contains(name, strings.ToUpper(string(s.space))+"_") {
			ours = append(ours, name)
		}
	}
	err = list.Err()
	for _, name := range ours {
		err = errors.Join(err, js.DeleteStream(ctx, name))
	}
	return err
}

func (s *service) proc(file string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.cmd.Process.Pid, file)) // only Linux has it
	return string(data)
}

func (s *service) memory(field string) (bytes int64, ok bool) {
	_, rest, _ := strings.Cut(s.proc("status"), field+":")
	_, err := fmt.Sscan(rest, &bytes)
	return bytes << 10, err == nil
}

// cpu returns the processor time that the service has used, or 0 if that isn't known.
func (s *service) cpu() time.Duration {
	stat := s.proc("stat")
	var user, system int64 // in hundredths of a second
	if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) > 12 {
		_, _ = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}
