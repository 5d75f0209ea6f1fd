package config

import (
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/channel"
)

// Written returns all that was written for the account or agent that o belongs to, by keys such
// as "delivery.rate". Two values are equal if they were written alike. They may hold secrets.
func Written(o channel.Options) map[string]string {
	values := map[string]string{}
	if all := o.(options).all; all != nil {
		all.flatten("", values)
	}
	return values
}

// WrittenGlobally is [Written] for the keys that belong to no account and no agent.
func (c *Config) WrittenGlobally() map[string]string {
	values := map[string]string{}
	for i, key := range c.root.keys {
		if key != "agents" && key != "channels" {
			c.root.items[i].flatten(key, values)
		}
	}
	return values
}

func (n *node) flatten(path string, into map[string]string) {
	switch n.kind {
	case null:
	case mapping:
		for i, key := range n.keys {
			n.items[i].flatten(strings.TrimPrefix(path+"."+key, "."), into)
		}
	default:
		into[path] = n.oneLine()
	}
}

// oneLine is the same for a value and for a list of that one value, which mean the same.
func (n *node) oneLine() string {
	if n.kind == scalar {
		return strconv.Quote(n.text)
	}
	items := make([]string, len(n.items))
	for i, item := range n.items {
		items[i] = item.oneLine()
		if n.kind == mapping {
			items[i] = n.keys[i] + ":" + items[i]
		}
	}
	return strings.Join(items, ",")
}
