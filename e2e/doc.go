// Package e2e holds the tests that run chatweir as real processes, and kill,
// starve and damage them. It has no code of its own; -short skips the slow ones.
package e2e
