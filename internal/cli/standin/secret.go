package standin

import (
	"reflect"
	"strings"

	"github.com/chatweir/chatweir/channel"
)

const secretPrefix = "a-stand-in-for-"

// Secret returns a value for an environment variable that is not set.
func Secret(variable string) string { return secretPrefix + variable }

// shapes holds a value for each option whose form a connector checks, by connector and key, or by key alone.
var shapes = map[string]string{
	"telegram token":          "1:stand-in",
	"slack token":             "xoxb-stand-in",
	"slack app_token":         "xapp-stand-in",
	"webhook secret":          "whsec_c3RhbmQtaW4=",
	"webhook previous_secret": "whsec_c3RhbmQtaW4=",
	"base_url":                "https://stand-in.invalid",
}

// withSecrets gives a connector, for each stand-in, a value of the form that it wants.
type withSecrets struct {
	channel.Options
	connector string
}

func (w withSecrets) Decode(v any) error {
	if err := w.Options.Decode(v); err != nil {
		return err
	}
	for field, value := range reflect.ValueOf(v).Elem().Fields() {
		key := field.Tag.Get("yaml")
		for _, name := range []string{key, w.connector + " " + key} {
			if shape, ok := shapes[name]; ok && strings.Contains(value.String(), secretPrefix) {
				value.SetString(shape)
			}
		}
	}
	return nil
}
