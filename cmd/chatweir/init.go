package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/chatweir/chatweir/internal/cli/screen"
)

type initCmd struct {
	Platform word `default:"nats" of:"telegram,slack,discord,matrix,irc,webhook,nats" placeholder:"NAME" help:"telegram, slack, discord, matrix, irc, webhook, or nats (the default) for a connector of your own."`
	Agent    word `default:"echo" of:"echo,openai,nats" placeholder:"TYPE" help:"echo (the default), openai for any compatible server, or nats for an agent of your own."`
	configFlag
}

func (initCmd) Help() string {
	return "Secrets are written as ${VARIABLE}, to be read from the environment. A file that exists is never overwritten."
}

// agentKeys and platformKeys hold what differs between configs. A line's comment follows " # ".
var agentKeys = map[word]string{
	"echo": "type: echo # repeats what it is told; openai and nats are the real ones",
	"nats": "type: nats # your program answers requests on chatweir.agent.helper",
	"openai": `type: openai
model: gpt-4o-mini # for another server, add base_url
api_key: ${OPENAI_API_KEY}
system_prompt: You are a helpful assistant in a chat. Be brief.`,
}

var platformKeys = map[word]struct{ keys, groups string }{
	"nats": {"connector: nats # yours publishes on chatweir.raw.chat.main, and serves chatweir.out.chat.main.*", "conversation ids"},
	"telegram": {`connector: telegram
token: ${TELEGRAM_TOKEN} # from @BotFather`, "chat ids"},
	"slack": {`connector: slack
token: ${SLACK_BOT_TOKEN} # the Bot User OAuth Token, xoxb-…
app_token: ${SLACK_APP_TOKEN} # an app-level token for Socket Mode, xapp-…`, "channel ids"},
	"discord": {`connector: discord
token: ${DISCORD_TOKEN} # from the application's Bot page`, "channel ids"},
	"matrix": {`connector: matrix
base_url: https://matrix.example.org # change this to your homeserver
token: ${MATRIX_TOKEN} # the access token of the bot's user`, "room ids"},
	"irc": {`connector: irc
server: irc.example.org:6697 # change this to your network
nick: weir
sasl_password: ${IRC_PASSWORD} # leave it out if the nick has no account
channels: [] # those to join, such as "#ops"`, "channels"},
	"webhook": {`connector: webhook # takes signed events on 127.0.0.1:8423
secret: ${WEBHOOK_SECRET} # make one: echo whsec_$(openssl rand -base64 32)
base_url: http://127.0.0.1:3000/replies # change this to where replies are posted`, "conversation ids"},
}

func starterConfig(platform, agent word) string {
	var text strings.Builder
	write := func(depth int, lines string) {
		for line := range strings.SplitSeq(lines, "\n") {
			keys, comment, ok := strings.Cut(strings.Repeat("  ", depth)+line, " # ")
			if ok {
				keys = screen.Pad(keys, 36) + "  # " + comment
			}
			text.WriteString(keys + "\n")
		}
	}
	channel := string(platform)
	if platform == "nats" {
		channel = "chat"
	}
	write(0, "agents:\n  helper:")
	write(2, agentKeys[agent])
	write(0, "channels:\n  "+channel+":\n    main: # an account; a channel can have many")
	write(3, platformKeys[platform].keys)
	write(3, "dm: {policy: pairing} # a stranger gets a code, for `chatweir pairing approve`")
	write(3, "groups: {allow: []} # the "+platformKeys[platform].groups+" to answer in, when mentioned")
	return text.String()
}

func (c *initCmd) Run(a *app) error {
	text := starterConfig(c.Platform, c.Agent)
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
