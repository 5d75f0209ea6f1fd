package console

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/chatweir/chatweir/channel/web"
)

// This file serves Go's profiles at the usual paths. It does not import
// net/http/pprof, which would also put them, with no token, on the default mux
// of any program that embeds chatweir.

const maxProfileSeconds = 300

func serveProfile(w http.ResponseWriter, r *http.Request, _ caller) error {
	switch name := r.PathValue("name"); {
	case name == "":
		fmt.Fprintln(w, "profile")
		for _, profile := range pprof.Profiles() {
			fmt.Fprintln(w, profile.Name())
		}
		return nil
	case name == "profile":
		return serveCPUProfile(w, r)
	case pprof.Lookup(name) == nil:
		return refuse(http.StatusNotFound, "there is no such profile; /debug/pprof/ lists them")
	default:
		asText, _ := strconv.Atoi(r.FormValue("debug")) // without it, the profile is for `go tool pprof`
		return pprof.Lookup(name).WriteTo(w, asText)
	}
}

func serveCPUProfile(w http.ResponseWriter, r *http.Request) error {
	seconds, err := strconv.Atoi(cmp.Or(r.FormValue("seconds"), "30"))
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		return refuse(http.StatusBadRequest, "seconds: want a number from 1 to %d", maxProfileSeconds)
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		return refuse(http.StatusConflict, "a CPU profile is being taken already")
	}
	defer pprof.StopCPUProfile()
	_ = web.Sleep(r.Context(), time.Duration(seconds)*time.Second) // a caller who has left needs no more
	return nil
}
