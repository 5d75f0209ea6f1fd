package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/cli/standin"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/console"
)

type consoleCmd struct {
	configFlag
	Address string `placeholder:"HOST:PORT" help:"Where your browser reaches the node, if that is not http.listen."`
}

func (consoleCmd) Help() string {
	return "Run it where the service runs: it reads the operator's token from the config or from data_dir. The link works once, expires, and doesn't hold the token."
}

func (c *consoleCmd) Run(a *app) error {
	settings, unset, err := c.settings()
	if err != nil {
		return err
	}
	if err := checkOperatorToken(settings, unset); err != nil {
		return err
	}
	link, err := console.SignInLink(settings, c.Address)
	if err != nil {
		return err
	}
	a.Printf("%s\n", screen.Safe(link))
	return a.Object(struct {
		URL string `json:"url"`
	}{link})
}

// checkOperatorToken finds the cases in which a link would be signed with another token than the service's.
func checkOperatorToken(settings *config.Config, unset []string) error {
	for _, variable := range unset {
		if strings.Contains(settings.HTTP.Tokens.Operator+settings.HTTP.Listen+settings.DataDir, standin.Secret(variable)) {
			return fmt.Errorf("the link needs %s, which is not set\nSet it as the service has it: export %[1]s=…", variable)
		}
	}
	if settings.HTTP.Tokens.Operator != "" {
		return nil
	}
	path := filepath.Join(settings.DataDir, console.TokenFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s, so no service has run with this config\nRun this in the service's folder or with its --config, or start it with `chatweir serve`", path)
	}
	return nil
}
