package streams

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/config"
)

// ServerSync is what one of nats.monitor's URLs shows.
type ServerSync struct {
	// ID and Name are the server's.
	ID, Name string
	// Unsafe is true if it has JetStream, and acknowledges writes that are not on disk.
	Unsafe bool
	// Err is why the URL gave no answer. It doesn't hold the URL, which may have a password.
	Err error
}

// AskMonitors asks each monitoring URL whether its server syncs every write. NATS doesn't tell its clients.
func AskMonitors(ctx context.Context, monitors []string) []ServerSync {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	servers := make([]ServerSync, len(monitors))
	var asking sync.WaitGroup
	for i, monitor := range monitors {
		asking.Go(func() {
			server, err := askMonitor(ctx, monitor)
			if failure, ok := errors.AsType[*url.Error](err); ok {
				err = failure.Err
			}
			server.Err = err
			servers[i] = server
		})
	}
	asking.Wait()
	return servers
}

func askMonitor(ctx context.Context, monitor string) (ServerSync, error) {
	if monitor = strings.TrimSpace(monitor); !strings.Contains(monitor, "://") {
		monitor = "http://" + monitor
	}
	address, err := url.JoinPath(strings.TrimSuffix(strings.TrimRight(monitor, "/"), "/varz"), "varz")
	if err != nil {
		return ServerSync{}, errors.New("it is not a URL")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return ServerSync{}, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ServerSync{}, err
	}
	defer response.Body.Close()
	var varz struct {
		ID        string `json:"server_id"`
		Name      string `json:"server_name"`
		JetStream struct {
			Config *struct {
				SyncAlways bool `json:"sync_always"`
			} `json:"config"`
		} `json:"jetstream"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, 4<<20)).Decode(&varz) != nil || varz.ID == "" {
		return ServerSync{}, fmt.Errorf("its answer (%s) is not that of a NATS server's /varz", response.Status)
	}
	storage := varz.JetStream.Config
	return ServerSync{ID: varz.ID, Name: varz.Name, Unsafe: storage != nil && !storage.SyncAlways}, nil
}

const (
	syncAdvice = "set `jetstream { sync_interval: always }` on every NATS server, and list each one's monitoring URL in nats.monitor; " +
		"if your host has no such URL and you know that it syncs, set `nats.sync: assumed`"
	// monitorPatience is how long the monitoring URL of a server that already takes clients may fail to answer.
	monitorPatience = 5 * time.Second
)

// checkMonitorsListed refuses at once a config with which syncing could never be shown.
func checkMonitorsListed(settings config.NATS) error {
	if settings.URL == "" || settings.Sync == config.SyncAssumed || len(settings.Monitor) >= max(1, settings.Replicas) {
		return nil
	}
	return fmt.Errorf("nats.monitor lists %d of at least %d servers, so nothing shows that an acknowledged write survives a power cut: %s",
		len(settings.Monitor), max(1, settings.Replicas), syncAdvice)
}

// verifySync refuses outside servers that are not shown to sync every write. So that a node can start while
// one server of a cluster is down, it needs answers only from its own server and from a majority of the replicas.
func (b *Bus) verifySync(ctx context.Context) error {
	settings := b.config.NATS
	if b.Embedded() || settings.Sync == config.SyncAssumed {
		return nil
	}
	for began := time.Now(); ; {
		shown, silent := map[string]bool{}, []string{}
		for i, server := range AskMonitors(ctx, settings.Monitor) {
			switch {
			case server.Err != nil:
				silent = append(silent, fmt.Sprintf("URL %d of nats.monitor: %v", i+1, server.Err))
			case server.Unsafe:
				return fmt.Errorf("the NATS server %s acknowledges writes that are not on disk, so a power cut would lose accepted messages: "+
					"set `jetstream { sync_interval: always }` in its config", server.Name)
			default:
				shown[server.ID] = true
			}
		}
		ownShown, waited := shown[b.Conn.ConnectedServerId()], time.Since(began)
		switch why := strings.Join(append(silent, syncAdvice), "; "); {
		case ownShown && len(shown) > settings.Replicas/2:
			if len(silent) > 0 {
				b.log.Warn("a NATS server could not be asked whether it syncs every write", "cause", strings.Join(silent, "; "))
			}
			return nil
		case !ownShown && waited > monitorPatience && b.Conn.IsConnected():
			return fmt.Errorf("nats.monitor does not show that the NATS server %s syncs every write: %s", b.Conn.ConnectedServerName(), why)
		case waited > patience && b.Conn.IsConnected():
			return fmt.Errorf("nats.monitor shows only %d of %d NATS servers to sync every write: %s", len(shown), settings.Replicas, why)
		}
		if err := web.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}
