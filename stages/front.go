package stages

import "github.com/chatweir/chatweir/internal/step"

func frontUnits(Env) []step.Unit { return nil }
