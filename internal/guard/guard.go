// Package guard keeps a panic in an adapter, an agent or a hook from ending the process.
package guard

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// PanicError is a panic that was caught. Value may hold message text, so only Stack is logged.
type PanicError struct {
	Value string
	Stack []byte
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// Call calls fn and returns its panic as a [*PanicError]. Every call of an adapter, agent or hook goes through it.
//
// An error that panics when it is read or unwrapped, as a nil pointer in an error does, counts as
// a panic of fn. Otherwise it would go off in the step that reads it, and again after each restart.
func Call(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: fmt.Sprint(value), Stack: debug.Stack()}
		}
	}()
	if err = fn(); err != nil {
		_, _ = err.Error(), errors.Is(err, errNone)
	}
	return err
}

// errNone is in no error's chain, so that looking for it unwraps all of one.
var errNone = errors.New("none")
