package step

import (
	"fmt"
	"runtime/debug"
)

// PanicError is a panic that was caught. Value may hold message text, so only Stack is logged.
type PanicError struct {
	Value string
	Stack []byte
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// Guard calls fn and returns its panic as a [*PanicError]. Every call of an adapter, agent or hook goes through it.
func Guard(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: fmt.Sprint(value), Stack: debug.Stack()}
		}
	}()
	return fn()
}
