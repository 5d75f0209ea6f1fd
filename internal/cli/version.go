package cli

import (
	"runtime"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/version"
)

type versionCmd struct{}

func (versionCmd) Run(a *app) error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	a.Printf("chatweir %s (%s, %s, store format %d)\n", version.String(), runtime.Version(), platform, commit.Format)
	return a.Object(struct {
		Version     string `json:"version"`
		Go          string `json:"go"`
		Platform    string `json:"platform"`
		StoreFormat int    `json:"store_format"`
	}{version.String(), runtime.Version(), platform, commit.Format})
}
