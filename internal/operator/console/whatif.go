package console

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/whatif"
	"github.com/chatweir/chatweir/schemas"
)

// maxWhatIfRows is how many changed events one answer lists. Its summary counts them all.
const maxWhatIfRows = 500

// Policy is the part of the present config that decides who is answered, with no secret or address in it.
type Policy struct {
	YAML string `json:"yaml"`
	// Recording is false while retention.raw is 0, when there is nothing to play.
	Recording bool `json:"recording"`
}

func (c *Console) servePolicy(w http.ResponseWriter, _ *http.Request, _ caller) error {
	cfg := c.Config()
	return writeJSON(w, Policy{YAML: string(whatif.Policy(cfg)), Recording: cfg.Retention.Raw > 0})
}

// WhatIfRequest asks what a config would have done with the recorded events that pass a filter.
type WhatIfRequest struct {
	// Config is YAML. A reference to a file or a variable in it is not followed, and no address in it is called.
	Config string `json:"config"`
	schemas.Filter
}

// WhatIfLine is one line of the answer. Lines of progress are followed by one with a summary, or with an error.
type WhatIfLine struct {
	// Progress is the share of the span that is done, from 0 to 1.
	Progress float64                `json:"progress"`
	Summary  *schemas.WhatIfSummary `json:"summary,omitempty"`
	// Rows holds the first 500 events whose outcome would differ.
	Rows  []schemas.WhatIfRow `json:"rows,omitempty"`
	Error string              `json:"error,omitempty"`
}

func (c *Console) serveWhatIf(w http.ResponseWriter, r *http.Request, _ caller) error {
	request, err := readJSON[WhatIfRequest](w, r)
	if err != nil {
		return err
	}
	edited, err := config.ParseSealed("policy", []byte(request.Config))
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	if !c.playing.TryLock() {
		return refuse(http.StatusTooManyRequests, "this node is playing another what-if; try again when it has ended")
	}
	defer c.playing.Unlock()
	dir := filepath.Join(c.Config().DataDir, "try")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// It reads much, so it has a connection of its own.
	options := c.NATS
	options.Name, options.AllowReconnect, options.RetryOnFailedConnect = "chatweir what-if", false, false
	options.DisconnectedErrCB, options.AsyncErrorCB, options.ClosedCB = nil, nil, nil
	conn, err := options.Connect()
	if err != nil {
		return refuse(http.StatusServiceUnavailable, "the recording can't be read: %v", err)
	}
	defer conn.Close()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var written time.Time
	write := func(line WhatIfLine) {
		written = time.Now()
		w.Header().Set("Content-Type", "application/jsonl")
		if !writeNow(w, append(codec.Marshal(&line), '\n')) {
			cancel()
		}
	}
	last := WhatIfLine{Progress: 1}
	last.Summary, err = whatif.Run(ctx, whatif.Options{
		Source: admin.Client{Conn: conn, Space: c.space}, Config: edited, OnlyPolicy: true, Dir: dir, Filter: request.Filter,
		Progress: func(share float64) {
			if time.Since(written) > 200*time.Millisecond {
				write(WhatIfLine{Progress: share})
			}
		},
		Row: func(row *schemas.WhatIfRow) error {
			if len(last.Rows) < maxWhatIfRows {
				last.Rows = append(last.Rows, *row)
			}
			return nil
		},
	})
	switch {
	case err == nil:
	case !written.IsZero():
		last = WhatIfLine{Error: err.Error()}
	case errors.Is(err, whatif.ErrNoRecording):
		return refuse(http.StatusConflict, "%v", err)
	default:
		return err
	}
	write(last)
	return nil
}
