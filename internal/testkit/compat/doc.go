// Package compat holds only tests: that what chatweir has promised to the
// outside is still there, and that the docs agree with the code.
package compat
