package codec_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/codec"
)

func TestNumbersAreReadBackAndOneTooLargeIsRefused(t *testing.T) {
	numbers := []uint64{0, 127, 128, 1 << 32, 1 << 63, math.MaxUint64}
	in := codec.Reader{Rest: codec.AppendUints(nil, numbers...)}
	for _, want := range numbers {
		if got := in.Uint(); got != want || in.Err != nil {
			t.Errorf("read %d, %v; want %d", got, in.Err, want)
		}
	}
	nine := bytes.Repeat([]byte{0xff}, 9)
	for _, damaged := range [][]byte{nil, nine, append(nine[:9:9], 2), append(nine[:9:9], 0x80, 0)} {
		in := codec.Reader{Rest: damaged}
		if got := in.Uint(); got != 0 || in.Err == nil {
			t.Errorf("% x is read as %d, %v", damaged, got, in.Err)
		}
	}
}
