package config

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASealedConfigReadsNothing(t *testing.T) {
	t.Setenv("SECRET", "from the environment")
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte("from a file"), 0o600); err != nil {
		t.Fatal(err)
	}
	reply := "${SECRET} ${file:" + path + "}"
	cfg, err := ParseSealed("sent", []byte("agents: {a: {}}\nchannels: {c: {a: {error_reply: '"+reply+"'}}}"))
	if err != nil {
		t.Fatal(err)
	}
	if got := cfg.Account("c", "a").ErrorReply; got != reply {
		t.Errorf("error_reply = %q", got)
	}
}

func TestASessionKeepsEnoughForTheLongestTranscript(t *testing.T) {
	for keys, want := range map[string]int{
		"agents: {a: {transcript: 20}}": 200, "agents: {a: {transcript: 150}}": 300, "agents: {a: {transcript: 150}}\nsession: {keep: 10}": 10,
	} {
		cfg, err := Parse("c.yaml", []byte(keys+"\nchannels: {c: {a: {}}}"))
		if err != nil || cfg.Session.Keep != want {
			t.Errorf("%s: %+v, %v; want keep %d", keys, cfg, err, want)
		}
	}
}
