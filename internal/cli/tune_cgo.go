//go:build linux && cgo

package cli

// With cgo, Pebble's cache comes from malloc. glibc would spread it over an
// arena for each thread, and keep about twice the cache resident.

/*
#include <malloc.h>
__attribute__((constructor)) static void one_arena(void) {
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, 1);
#endif
}
*/
import "C"
