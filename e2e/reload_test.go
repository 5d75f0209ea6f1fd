package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func reloadConfig(accounts string) string {
	return "agents: {echo: {type: echo}}\nchannels: {demo: {" + accounts + "}}\n"
}

func TestReloadAppliesAGoodConfigAndKeepsTheOldOverABadOne(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, reloadConfig("main: {dm: {policy: disabled}}"))
	messages := 0
	wantOutcome := func(reason string) {
		t.Helper()
		messages++
		id := fmt.Sprint("m", messages)
		node.Publish("demo.main", rig.DM(id, "ada", "hi"))
		if got := node.Outcome(id).Reason; got != reason {
			t.Errorf("%s ended with the reason %q, want %q", id, got, reason)
		}
	}
	hangUp := func(logged string) {
		t.Helper()
		before := strings.Count(node.Log(), logged)
		node.Signal(syscall.SIGHUP)
		wait.Until(t, logged, func() bool { return strings.Count(node.Log(), logged) > before })
	}
	wantOutcome("dm_denied")
	node.Configure(reloadConfig("main: {dm: {policy: open}}"))
	rig.Rows[schemas.Change](node, "reload")
	wantOutcome("")

	closed := reloadConfig("main: {dm: {policy: disabled}}")
	for cause, yaml := range map[string]string{
		"polcy":           reloadConfig("main: {dm: {polcy: disabled}}"),
		"nonesuch":        reloadConfig("main: {connector: nonesuch, dm: {policy: disabled}}"),
		"takes a restart": closed + "partitions: 2",
		"UNSET_IN_TEST":   closed + "drain_timeout: ${UNSET_IN_TEST}",
	} {
		node.Configure(yaml)
		if code, _, stderr := node.Exec("reload"); code != 1 || !strings.Contains(stderr, cause) {
			t.Errorf("reload: exit code %d, want 1 and %q: %s", code, cause, stderr)
		}
		hangUp("the old one stays")
		wantOutcome("")
	}
	node.Configure(closed)
	hangUp("the config was reloaded")
	wantOutcome("dm_denied")
}

func TestReloadReadsSecretsAgain(t *testing.T) {
	t.Parallel()
	node := rig.New(t, "")
	node.Configure(reloadConfig("main: {}") + fmt.Sprintf(`http: {listen: %s, tokens: {operator: "${file:token}"}}`, node.HTTP))
	const first, second = "the-first-of-two-tokens", "the-second-of-two-tokens"
	works := func(token string) bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+node.HTTP+"/metrics", nil)
		rig.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		rig.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
	rig.Must(t, os.WriteFile(filepath.Join(node.Dir, "token"), []byte(first+"\n"), 0o600))
	node.Start()
	rig.Must(t, os.WriteFile(filepath.Join(node.Dir, "token"), []byte(second+"\n"), 0o600))
	if !works(first) || works(second) {
		t.Error("before the reload, want only the first token to work")
	}
	rig.Rows[schemas.Change](node, "reload")
	if works(first) || !works(second) {
		t.Error("after the reload, want only the second token to work")
	}
}

func TestReloadHoldsARemovedAccountsDeliveries(t *testing.T) {
	t.Parallel()
	both := reloadConfig("main: {dm: {policy: open}}, other: {}")
	node := rig.Start(t, both)
	node.Publish("demo.main", rig.DM("m1", "ada", "one"), rig.DM("m2", "ada", "two")) // no connector is there yet
	count := func(filter ...string) func() bool {
		return func() bool {
			return len(rig.Rows[schemas.Delivery](node, append([]string{"outbox", "list"}, filter...)...)) == 2
		}
	}
	wait.Until(t, "two deliveries", count())
	node.Configure(reloadConfig("other: {}"))
	rig.Rows[schemas.Change](node, "reload")
	wait.Until(t, "both to be held", count("--status", "held", "--reason", "account_removed"))

	chat := node.Platform()
	node.Configure(both)
	rig.Rows[schemas.Change](node, "reload")
	wait.Until(t, "both to be sent", count("--status", "sent"))
	if got := chat.Texts("ada"); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("the chat shows %v", got)
	}
}

func TestReloadReachesEveryNode(t *testing.T) {
	f := newFleet(t, 1, 2, "")
	a, b := f.add(), f.add()
	f.spread([]*rig.Node{a, b}, 1, 1)
	if rows := rig.Rows[schemas.Change](a, "reload"); len(rows) != 2 || rows[0].ID == rows[1].ID {
		t.Errorf("reload gave %+v, want a row for each node", rows)
	}
	b.Configure(f.configFor(f.servers.URL()) + "\nnonesuch: 1")
	code, stdout, stderr := a.Exec("reload")
	if code != 1 || !strings.Contains(stdout, nodeName(a)) || !strings.Contains(stderr, nodeName(b)) || !strings.Contains(stderr, "nonesuch") {
		t.Errorf("reload with one bad config: exit code %d\n%s%s", code, stdout, stderr)
	}

	// A node that has just died is named or already forgotten; either way the other reloads.
	b.Kill()
	if _, stdout, _ := a.Exec("reload"); !strings.Contains(stdout, nodeName(a)) {
		t.Errorf("reload beside a dead node: %s", stdout)
	}
}
