package step

import "github.com/chatweir/chatweir/internal/guard"

// PanicError is a panic that [Guard] caught.
type PanicError = guard.PanicError

// Guard calls fn and returns its panic as a [*PanicError]. Every call of an adapter, agent or hook goes through it.
func Guard(fn func() error) error { return guard.Call(fn) }
