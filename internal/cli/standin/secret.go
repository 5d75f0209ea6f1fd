package standin

import (
	"reflect"
	"strings"

	"github.com/chatweir/chatweir/channel"
)

const secretPrefix = "a-stand-in-for-"

// Secret returns a value for an environment variable that is not set.
func Secret(variable string) string { return secretPrefix + variable }

// sampleURL stands in for an address that comes from the environment.
const sampleURL = "https://stand-in.invalid"

// withSecrets gives a connector, for each stand-in, a value of the form that it wants.
type withSecrets struct {
	channel.Options
	// samples is the connector's [channel.Starter.Samples].
	samples map[string]string
}

func (w withSecrets) Decode(v any) error {
	if err := w.Options.Decode(v); err != nil {
		return err
	}
	for field, value := range reflect.ValueOf(v).Elem().Fields() {
		key := field.Tag.Get("yaml")
		sample := w.samples[key]
		if key == "base_url" {
			sample = sampleURL
		}
		if sample != "" && strings.Contains(value.String(), secretPrefix) {
			value.SetString(sample)
		}
	}
	return nil
}
