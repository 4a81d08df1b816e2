// Package usage marks the errors that are the user's to fix: a bad flag, config or
// input file. The command exits with status 2 for these, and 1 for all others.
package usage

import (
	"errors"
	"fmt"
)

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// Errorf returns an error for bad usage or input. Its text should name the input,
// the expectation and the remedy.
func Errorf(format string, args ...any) error {
	return inputError{fmt.Errorf(format, args...)}
}

// Is reports whether err is, or wraps, an error from [Errorf].
func Is(err error) bool {
	return errors.As(err, new(inputError))
}
