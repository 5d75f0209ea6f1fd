package e2e_test

import (
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
