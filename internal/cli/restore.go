package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/chatweir/chatweir/recovery"
)

type restoreCmd struct {
	File string `arg:"" help:"A file that backup wrote."`
	configFlag
}

func (restoreCmd) Help() string {
	return `It fills the store that the config names, which must be empty, while no service runs on it. If it is interrupted, run it again.

The outbox is left paused, because replies that were sent after the backup would be sent again.`
}

func (c *restoreCmd) Run(ctx context.Context, a *app) error {
	cfg, err := c.wholeSettings()
	if err != nil {
		return err
	}
	file, err := os.Open(c.File)
	if err != nil {
		return fmt.Errorf("%w\nName a file that `chatweir backup` wrote", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file", c.File)
	}
	restored := backupFile{File: c.File, Bytes: info.Size()}
	restored.Summary, err = recovery.Restore(ctx, *cfg, file, info.Size(), a.logger(slog.LevelWarn))
	if ctx.Err() != nil && err != nil {
		return errors.New("interrupted; run the same command again")
	} else if err != nil {
		return fmt.Errorf("restore %s: %w", c.File, err)
	}
	a.Printf("Restored the backup of %s: %s.\n", clock(restored.Time), restored.contents())
	a.Notef("The outbox is paused, because replies sent after the backup would be sent again.\n" +
		"Start the service, look at `chatweir outbox list --status queued`, cancel what went out already, then run `chatweir outbox resume`.")
	return a.Object(restored)
}
