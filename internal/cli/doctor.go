package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/doctor"
	"github.com/chatweir/chatweir/schemas"
)

type doctorCmd struct{ configFlag }

func (doctorCmd) Help() string {
	return "A running service checks itself. If none answers, that is an error, and this command reads the config and tries its credentials with the platforms. It exits 1 if any finding is an error."
}

func (c *doctorCmd) Run(ctx context.Context, a *app) error {
	findings, err := admin.All[schemas.Finding](ctx, a, ops.Doctor, schemas.OpRequest{})
	if _, usage := errors.AsType[step.UsageError](err); usage || ctx.Err() != nil {
		return err
	} else if err != nil {
		findings = append(append(findings, c.alone(ctx, a)...), faultFinding("service", a.explain(err), ""))
	} else if c.Config != "" {
		a.Notef("A service answers at %s, so its own config was checked, and not %s.", a.where(), screen.Safe(c.Config))
	}
	return a.printFindings(findings)
}

// faultFinding makes a finding of an error, whose second line, if it has one, is the fix.
func faultFinding(check string, err error, fix string) schemas.Finding {
	message, next, ok := strings.Cut(err.Error(), "\n")
	if ok {
		fix = next
	}
	return schemas.Finding{Check: check, Level: "error", Message: message, Fix: fix}
}

// alone makes the checks that need no service.
func (c *doctorCmd) alone(ctx context.Context, a *app) []schemas.Finding {
	if c.absent() {
		return []schemas.Finding{{Check: "config", Level: "unverified", Message: "There is no chatweir.yaml here.", Fix: "Name the file with --config, or write one with `chatweir init`."}}
	}
	opened, err := a.openConfig(c.path(), slog.New(slog.DiscardHandler))
	if err != nil {
		return []schemas.Finding{faultFinding("config", explainConfig(err), "Correct that line.")}
	}
	defer opened.Close(nil)
	return append([]schemas.Finding{{Check: "config", Level: "ok", Message: c.path() + " is valid."}}, doctor.Credentials(ctx, opened)...)
}

// printFindings returns an error if any finding is one.
func (a *app) printFindings(findings []schemas.Finding) error {
	width, faults := 0, 0
	for _, finding := range findings {
		width = min(max(width, len(finding.Check)), 32)
	}
	for _, finding := range findings {
		if finding.Level == "error" {
			faults++
		}
		a.Printf("%s  %s  %s\n", a.Paint(screen.StyleOf(finding.Level), screen.Pad(screen.Safe(finding.Level), len("unverified"))),
			screen.Pad(screen.Safe(finding.Check), width), screen.Safe(finding.Message))
		a.printNext(strings.Repeat(" ", len("unverified")+width+4), finding.Fix)
		if err := a.Object(finding); err != nil {
			return err
		}
	}
	if faults > 0 {
		return fmt.Errorf("%s failed; each finding says what to do", count(faults, "check"))
	}
	return nil
}
