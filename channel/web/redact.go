package web

import (
	"errors"
	"net/url"
	"strings"

	"github.com/chatweir/chatweir/channel"
)

// Redact returns err with the secrets, plain or URL-encoded, taken out of its
// text. A [*channel.SendError] keeps its class, and [errors.Is] still sees the
// cause, but nothing can unwrap the text that held a secret.
func Redact(err error, secrets ...string) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		for _, form := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret)} {
			text = strings.ReplaceAll(text, form, "[redacted]")
		}
	}
	if text == err.Error() {
		return err
	}
	clean := &redacted{text, err}
	if failure, ok := errors.AsType[*channel.SendError](err); ok {
		same := *failure
		same.Err = clean
		return &same
	}
	return clean
}

// SecretsIn returns what [Redact] should look for, given the values of headers and keys.
// It leaves out values of a few letters, which are no secrets and would be found everywhere.
func SecretsIn(values []string) (secrets []string) {
	for _, value := range values {
		if secret := strings.TrimPrefix(strings.TrimSpace(value), "Bearer "); len(secret) > 4 {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

type redacted struct {
	text  string
	cause error
}

func (r *redacted) Error() string        { return r.text }
func (r *redacted) Is(target error) bool { return errors.Is(r.cause, target) }
