package openai

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/chatweir/chatweir/channel/web"
)

// server is an address of OpenAI's API, and the credentials for it.
type server struct {
	client *http.Client
	base   string
	header http.Header
	// secrets are taken out of errors, since a server may quote them back.
	secrets []string
}

func newServer(client *http.Client, baseURL, apiKey string, headers map[string]string) (*server, error) {
	base, err := web.BaseURL("base_url", baseURL)
	if err != nil {
		return nil, err
	}
	// People paste the address of the call as often as that of the API.
	base = strings.TrimSuffix(strings.TrimSuffix(base, "/chat/completions"), "/audio/transcriptions")
	apiKey = strings.TrimSpace(apiKey)
	switch {
	case strings.ContainsFunc(apiKey, unicode.IsControl):
		return nil, errors.New("api_key: want one line")
	case apiKey == "" && strings.HasPrefix(base, "https://api.openai.com/"):
		return nil, errors.New("api_key: want a key for OpenAI, or a base_url of a server that needs none")
	}
	s := &server{client: client, base: base, secrets: web.SecretsIn(append(slices.Collect(maps.Values(headers)), apiKey))}
	if s.header, err = web.Headers(headers); err != nil {
		return nil, err
	}
	if apiKey != "" && s.header.Get("Authorization") == "" {
		s.header.Set("Authorization", "Bearer "+apiKey)
	}
	return s, nil
}

// call returns an answer whose status is 2xx, for the caller to close. Any other becomes a [*refusal].
func (s *server) call(req *http.Request) (*http.Response, error) {
	maps.Copy(req.Header, s.header)
	answer, err := web.Stream(s.client, req, s.secrets...)
	if err != nil || answer.StatusCode/100 == 2 {
		return answer, err
	}
	defer answer.Body.Close()
	response, _ := web.Read(answer) // Without the body, the status still tells.
	return nil, s.refusalIn(response)
}
