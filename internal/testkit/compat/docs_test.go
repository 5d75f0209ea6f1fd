package compat

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/connectors/matrix"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/connectors/webchat"
	"github.com/chatweir/chatweir/connectors/webhook"
	"github.com/chatweir/chatweir/connectors/whatsapp"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

// names reports whether text has a key in code, alone or as the start of a longer path.
func names(text, key string) bool {
	return strings.Contains(text, "`"+key+"`") || strings.Contains(text, "`"+key+".")
}

// A key needs a row in its section's table, or a mention in the row of a key above it.
func TestEveryConfigKeyIsDocumented(t *testing.T) {
	sections := map[string]string{}
	for section := range strings.SplitSeq(read(t, root+"docs/config.md"), "\n## ") {
		title, body, _ := strings.Cut(section, "\n")
		sections[title] = body
	}
	for _, path := range configKeys(reflect.TypeFor[config.Config]()) {
		text, key := sections["Service"]+sections["Routing"], path
		for _, scope := range [][2]string{{"agents.*.", "Agents"}, {"channels.*.*.", "Accounts"}, {"channels.*.*.delivery.", "Delivery"}} {
			if rest, ok := strings.CutPrefix(path, scope[0]); ok {
				text, key = sections[scope[1]], rest
			}
		}
		if key == "agents" || key == "channels" || key == "delivery" { // each heads a section
			continue
		}
		parts := strings.Split(key, ".")
		found := names(text, key)
		for row := range strings.Lines(text) {
			for above := 1; above < len(parts); above++ {
				found = found || strings.HasPrefix(row, "| `"+strings.Join(parts[:above], ".")+"`") && names(row, parts[len(parts)-1])
			}
		}
		if !found {
			t.Errorf("docs/config.md lacks %s", path)
		}
	}
	for adapter, keys := range adapterKeys(t) {
		page := read(t, root+"docs/platforms/"+adapter+".md")
		for _, key := range keys {
			if !names(page, key) && !regexp.MustCompile(`[{ ]`+key+`: `).MatchString(page) { // or in a piece of YAML
				t.Errorf("docs/platforms/%s.md lacks %s", adapter, key)
			}
		}
	}
}

// The table has a column for each connector, whose rows are the delivery keys that its profile sets.
func TestThePlatformTableMatchesTheProfiles(t *testing.T) {
	table := map[string]map[string]string{} // by connector, then row
	var columns []string
	for line := range strings.Lines(read(t, root+"docs/platforms/README.md")) {
		cells := strings.Split(strings.NewReplacer(" ", "", "`", "").Replace(line), "|")
		if columns == nil && len(cells) > 3 {
			columns = regexp.MustCompile(`\w+\.md`).FindAllString(line, -1)
		} else if strings.HasPrefix(line, "| `") {
			for i, column := range columns {
				name := strings.TrimSuffix(column, ".md")
				if table[name] == nil {
					table[name] = map[string]string{}
				}
				table[name][cells[1]] = cells[2+i]
			}
		}
	}

	want := map[string]map[string]string{}
	for _, each := range []struct {
		connector channel.Connector
		keys      string
	}{
		{discord.Connector(), "token: t"},
		{irc.Connector(), "server: 127.0.0.1:6667, nick: bot"},
		{matrix.Connector(), "base_url: 'http://127.0.0.1', token: t"},
		{slack.Connector(), "token: xoxb-1, app_token: xapp-1"},
		{telegram.Connector(), "token: '1:t'"},
		{whatsapp.Connector(), "phone_number_id: 1, token: t, app_secret: s, verify_token: v"},
		{webchat.Connector(), "title: t"},
		{webhook.Connector(), "base_url: 'http://127.0.0.1', listen: 8423, secret: whsec_" + strings.Repeat("A", 32)},
	} {
		name := each.connector.Name
		cfg, err := config.Parse(name, fmt.Appendf(nil, "agents: {a: {}}\nchannels: {c: {a: {connector: %s, %s}}}", name, each.keys))
		rig.Must(t, err)
		account := cfg.Account("c", "a")
		adapter, err := each.connector.Open(channel.Account{Channel: "c", Name: "a", Options: account.Options, Log: slog.New(slog.DiscardHandler)})
		rig.Must(t, err)
		d := account.Delivery.WithProfile(adapter.(channel.Profiler).Profile())
		want[name] = map[string]string{
			"markup": string(d.Markup), "max_length": fmt.Sprint(d.MaxLength), "rate": fmt.Sprint(d.Rate), "lane_rate": fmt.Sprint(d.LaneRate),
			"concurrency": fmt.Sprint(d.Concurrency), "idempotent_for": strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.IdempotentFor.String()),
		}
		for _, capability := range schemas.Capabilities() {
			want[name][string(capability)] = ""
		}
		for _, capability := range d.Capabilities {
			want[name][string(capability)] = "yes"
		}
	}
	if diff := cmp.Diff(want, table); diff != "" {
		t.Errorf("docs/platforms/README.md (-profiles +table):\n%s", diff)
	}
	for _, path := range glob(t, "connectors/*") {
		if info, err := os.Stat(path); err == nil && info.IsDir() && !slices.Contains(append(columns, "internal.md"), filepath.Base(path)+".md") {
			t.Errorf("the table has no column for %s", path)
		}
	}
}
