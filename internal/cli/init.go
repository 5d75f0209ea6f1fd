package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/cli/screen"
)

type initCmd struct {
	Platform word `default:"nats" enum:"${platforms}" placeholder:"NAME" help:"One of ${platforms}. The default, nats, is for a connector of your own."`
	Agent    word `default:"echo" enum:"${agents}" placeholder:"TYPE" help:"One of ${agents}. The default is echo; openai is for any compatible server, and nats for an agent of your own."`
	Open     bool `help:"Answer anyone's direct messages, at a limited rate for each sender, in place of pairing."`
	configFlag
}

func (initCmd) Help() string {
	return "Secrets are written as ${VARIABLE}, to be read from the environment. A file that exists is never overwritten."
}

// starterSenderRate is the runs a minute that init gives each sender on an account that is open to all.
// A person who types quickly stays under it, and a script can't run up the model's bill.
const starterSenderRate = 20

// configText is a YAML file in the making, whose comments line up.
type configText struct{ strings.Builder }

// add appends lines at a depth. A line's comment follows " # ".
func (t *configText) add(depth int, lines string) {
	for line := range strings.SplitSeq(strings.TrimRight(lines, "\n"), "\n") {
		keys, comment, commented := strings.Cut(strings.Repeat("  ", depth)+line, " # ")
		if commented {
			keys = screen.Pad(keys, 36) + "  # " + comment
		}
		t.WriteString(keys + "\n")
	}
}

// addStarter appends the line that chooses a connector or a type of agent, and then the keys that it brings.
func (t *configText) addStarter(depth int, choice string, starter channel.Starter) {
	t.add(depth, join("\n", join(" # ", choice, starter.Note), starter.Keys))
}

func (c *initCmd) configText(builtins Builtins) string {
	platform := builtins.platformStarters()[string(c.Platform)]
	channelName := string(c.Platform)
	if c.Platform == "nats" {
		channelName = "chat"
	}
	var text configText
	text.add(0, "agents:\n  helper:")
	text.addStarter(2, "type: "+string(c.Agent), builtins.agentStarters()[string(c.Agent)])
	text.add(0, "channels:\n  "+channelName+":\n    main: # an account; a channel can have many")
	text.addStarter(3, "connector: "+string(c.Platform), platform)
	if c.Open || platform.Public {
		text.add(3, "dm: {policy: open} # anyone may write")
		text.add(3, fmt.Sprintf("sender_rate: %d # runs a minute for each sender", starterSenderRate))
	} else {
		text.add(3, "dm: {policy: pairing} # a stranger gets a code, for `chatweir pairing approve`")
	}
	if platform.Groups != "" {
		text.add(3, "groups: {allow: []} # the "+platform.Groups+" to answer in, when mentioned")
	}
	text.add(0, "retention:\n  raw: 48h # how far back `chatweir whatif` can play")
	return text.String()
}

func (c *initCmd) Run(a *app) error {
	text := c.configText(a.builtins)
	file, err := os.OpenFile(c.path(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and was left alone\nMove it away, or name another file with --config", c.path())
	} else if err != nil {
		return fmt.Errorf("%w\nName a file in a folder that you can write to, with --config", err)
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(c.path()))
	}

	variables, flag := []string{}, ""
	if c.Config != "" {
		flag = " --config " + screen.Safe(c.Config)
	}
	a.Printf("Wrote %s. Look it over, then:\n", screen.Safe(c.path()))
	for _, match := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(text, -1) {
		variables = append(variables, match[1])
		a.Printf("  export %s=…\n", match[1])
	}
	a.Printf("  chatweir config check%s\n  chatweir serve%[1]s\n", flag)
	return a.Object(struct {
		File      string   `json:"file"`
		Variables []string `json:"variables"`
	}{c.path(), variables})
}
