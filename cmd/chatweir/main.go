// Command chatweir runs the service between chat platforms and agents, and operates it.
package main

import (
	"os"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/a2a"
	"github.com/chatweir/chatweir/agents/agui"
	"github.com/chatweir/chatweir/agents/openai"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/connectors/matrix"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/connectors/webchat"
	"github.com/chatweir/chatweir/connectors/webhook"
	"github.com/chatweir/chatweir/connectors/whatsapp"
	"github.com/chatweir/chatweir/internal/cli"
)

// builtins lists what a config can name, beside the connector nats and the agent types nats and echo.
var builtins = cli.Builtins{
	Connectors: []channel.Connector{
		discord.Connector(),
		irc.Connector(),
		matrix.Connector(),
		slack.Connector(),
		telegram.Connector(),
		webchat.Connector(),
		webhook.Connector(),
		whatsapp.Connector(),
	},
	Agents: []agents.Type{
		a2a.Type(),
		agui.Type(),
		openai.Type(),
	},
}

func main() { os.Exit(cli.Run(os.Args[1:], builtins)) }
