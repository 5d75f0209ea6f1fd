package main

import (
	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/openai"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/discord"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/connectors/matrix"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/connectors/webhook"
)

// builtinConnectors are those that a config can name, beside nats.
var builtinConnectors = []channel.Connector{
	discord.Connector(),
	irc.Connector(),
	matrix.Connector(),
	slack.Connector(),
	telegram.Connector(),
	webhook.Connector(),
}

// builtinAgents are the types that a config can name, beside nats and echo.
var builtinAgents = []agents.Type{openai.Type()}

// builtins returns the options that register them, followed by more.
func builtins(more ...chatweir.Option) []chatweir.Option {
	return append([]chatweir.Option{chatweir.WithConnectors(builtinConnectors...), chatweir.WithAgentTypes(builtinAgents...)}, more...)
}
