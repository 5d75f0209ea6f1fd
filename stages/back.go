package stages

import "github.com/chatweir/chatweir/internal/engine/step"

func backUnits(env Env) []step.Unit {
	return []step.Unit{newRecorder(env), newDispatcher(env), newFinalizer(env)}
}
