package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/internal/config"
)

const defaultConfig = "chatweir.yaml"

// configFlag is the flag of every command that reads the config.
type configFlag struct {
	Config string `short:"c" placeholder:"FILE" help:"The config file; by default chatweir.yaml."`
}

func (c configFlag) path() string { return cmp.Or(c.Config, defaultConfig) }

// absent reports whether no file was named and the default one is not there, not even as a broken link.
func (c configFlag) absent() bool {
	_, err := os.Lstat(defaultConfig)
	return c.Config == "" && errors.Is(err, fs.ErrNotExist)
}

// load reads the config, which is the demo's if there is none.
func (c configFlag) load() (*chatweir.Config, error) {
	if c.absent() {
		return chatweir.ParseConfig([]byte(config.Demo))
	}
	cfg, err := chatweir.LoadConfig(c.path())
	return cfg, explainConfig(err)
}

func explainConfig(err error) error {
	if _, placed := errors.AsType[*config.Error](err); err == nil || placed {
		return err
	}
	return fmt.Errorf("%w\nName the file with --config, or write one with `chatweir init`", err)
}
