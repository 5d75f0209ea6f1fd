package cli

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
)

// accountName is the value of --channel or --account. Either may be typed as
// tables show an account, CHANNEL.ACCOUNT, which [splitAccount] then takes apart.
type accountName string

func (n *accountName) UnmarshalText(text []byte) error {
	*n = accountName(strings.ToLower(strings.TrimSpace(string(text))))
	for _, part := range strings.SplitN(string(*n), ".", 2) {
		if !config.ValidName(part) {
			return fmt.Errorf("%q is no name: a name holds only a-z, 0-9, _ and -", text)
		}
	}
	return nil
}

// oneAccount is the flags of a command that works on one account.
type oneAccount struct {
	Channel accountName `needed:"" placeholder:"NAME" help:"The channel, unless --account names it."`
	Account accountName `needed:"" placeholder:"NAME" help:"The account: its name, or CHANNEL.ACCOUNT."`
}

func (o oneAccount) String() string { return address(string(o.Channel), string(o.Account)) }

// splitAccount leaves a channel in --channel and an account in --account, however
// the two were typed. It requires both of a command that has [oneAccount].
func splitAccount(parsed *kong.Context) error {
	flags := map[string]*kong.Flag{}
	for _, flag := range parsed.Flags() {
		if flag.Target.Type() == reflect.TypeFor[accountName]() {
			flags[flag.Name] = flag
		}
	}
	channelFlag, accountFlag := flags["channel"], flags["account"]
	if channelFlag == nil || accountFlag == nil {
		return nil
	}
	channel, account, err := ops.SplitAccount(channelFlag.Target.String(), accountFlag.Target.String())
	if err != nil {
		return err
	}
	if accountFlag.Tag.Has("needed") && (channel == "" || account == "") {
		return usagef("name the account with --account CHANNEL.ACCOUNT, or with both --channel and --account")
	}
	channelFlag.Target.SetString(channel)
	accountFlag.Target.SetString(account)
	return nil
}
