package stages

import "github.com/chatweir/chatweir/internal/step"

func backUnits(Env) []step.Unit { return nil }
