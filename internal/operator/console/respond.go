package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// Problem is the answer to a request that failed.
type Problem struct {
	// Error says what went wrong, and where it can, what to do.
	Error string `json:"error"`
	// Reason says why a browser is no longer signed in: expired or token_changed.
	Reason string `json:"reason,omitempty"`
}

// refusal is an error with its own HTTP status.
type refusal struct {
	status  int
	message string
	reason  string
}

func (r refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return refusal{status: status, message: fmt.Sprintf(format, args...)}
}

// handler answers a request, or returns an error before it has written anything.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	if err == nil {
		return
	}
	status, problem := http.StatusInternalServerError, Problem{Error: err.Error()}
	if refused, ok := errors.AsType[refusal](err); ok {
		status, problem.Reason = refused.status, refused.reason
	} else if _, ok := errors.AsType[step.UsageError](err); ok {
		status = http.StatusBadRequest
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="chatweir"`)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(problem) // the client has gone
}

func writeJSON(w http.ResponseWriter, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(data, '\n')) // the client has gone
	return nil
}

// writeNow sends a piece of an answer that is streamed, and reports whether the client took it in time.
func writeNow(w http.ResponseWriter, data []byte) bool {
	w.Header().Set("X-Accel-Buffering", "no")
	connection := http.NewResponseController(w)
	_ = connection.SetWriteDeadline(time.Now().Add(30 * time.Second)) // if the connection is closed, the write says so
	_, err := w.Write(data)
	return err == nil && connection.Flush() == nil
}

const (
	maxBodyBytes = 1 << 20
	bodyTimeout  = 30 * time.Second
)

// readBody reads a request's body, less a byte order mark and the space around it.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // if the connection is closed, the read says so
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, refuse(http.StatusRequestEntityTooLarge, "a request may be 1 MiB at most; a larger file goes to /api/v1/media")
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "read the request: %v", err)
	}
	_ = connection.SetReadDeadline(time.Time{}) // left on, it would cancel a long op
	return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))), nil
}

// readJSON reads a request's body, which may be empty. An unknown field is refused.
func readJSON[T any](w http.ResponseWriter, r *http.Request) (value T, _ error) {
	data, err := readBody(w, r)
	if err != nil || len(data) == 0 {
		return value, err
	}
	if data[0] != '{' || !json.Valid(data) {
		return value, refuse(http.StatusBadRequest, "the request must be one JSON object")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, refuse(http.StatusBadRequest, "%s: want %s, not a JSON %s", wrong.Field, wrong.Type.Kind(), wrong.Value)
	} else if err != nil {
		return value, refuse(http.StatusBadRequest, "the request is unreadable: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return value, nil
}
