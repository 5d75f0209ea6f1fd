package chatweir_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/chatweir/chatweir"
	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

func TestNewRefusesWhatCannotRun(t *testing.T) {
	t.Parallel()
	platform := mine(make(screen))
	for _, tc := range []struct {
		want, yaml string
		options    []chatweir.Option
	}{
		{`connector: "mine" is not one of nats`, shopConfig, nil},
		{`type: "go" is not one of echo, nats`, goAgentConfig, []chatweir.Option{platform}},
		{"colour", strings.Replace(shopConfig, "mine", "mine, colour: red", 1), []chatweir.Option{platform}},
		{"no agent", goAgentConfig, []chatweir.Option{platform, chatweir.WithAgent("go", nil)}},
		{`connector "mine" needs`, shopConfig, []chatweir.Option{chatweir.WithConnectors(channel.Connector{Name: "mine"})}},
		{`agent type "go" needs`, shopConfig, []chatweir.Option{platform, chatweir.WithAgentTypes(agents.Type{Name: "go"})}},
		{`dispatcher "d" needs`, shopConfig, []chatweir.Option{platform, chatweir.WithDispatchers(agents.Dispatcher{Name: "d"})}},
		{`can't do ["edit"]`, strings.Replace(shopConfig, "mine", "mine, delivery: {capabilities: [edit]}", 1), []chatweir.Option{platform, chatweir.WithLogger(nil)}},
	} {
		dir := t.TempDir()
		if _, err := startIn(dir, tc.yaml, tc.options...); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want an error with %s", err, tc.want)
		}
		if files, _ := os.ReadDir(dir); len(files) > 0 {
			t.Errorf("the refused start left %v", files)
		}
	}
}

func TestRunServesUntilItsContextEnds(t *testing.T) {
	t.Parallel()
	cfg, err := chatweir.ParseConfig([]byte(shopConfig))
	if err != nil {
		t.Fatal(err)
	}
	adapter := poller{make(screen, 1), []string{"hi"}, make(chan string, 1)}
	service, err := chatweir.New(cfg.Isolated(t.TempDir()), mine(adapter), quiet)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan error)
	go func() { returned <- service.Run(ctx) }()
	expect(t, adapter.screen, "c1: hi")
	cancel()
	expect(t, returned, nil)
	if err := service.Start(t.Context()); err == nil {
		t.Error("the service started twice")
	}
	if _, err := service.Client().SendBatch(within(t), "shop", "main", schemas.SendRequest{To: "c1", Text: "late"}); err == nil {
		t.Error("a stopped service took a send")
	}
}
