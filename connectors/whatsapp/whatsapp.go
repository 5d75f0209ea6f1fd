// Package whatsapp connects a business phone number through Meta's Cloud API.
package whatsapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	graphURL = "https://graph.facebook.com"
	// graphVersion is used unless base_url ends in another.
	graphVersion = "v25.0"
	// These limits are in characters, which UTF-16 units never undercount.
	maxText, maxCaption, maxButtonText = 4096, 1024, 1024
)

// dialect is WhatsApp's markup. It has no way to escape its marks.
var dialect = markup.Define("whatsapp", markup.Syntax{
	Bold:      markup.Marks{Open: "*", Close: "*"},
	Italic:    markup.Marks{Open: "_", Close: "_"},
	Struck:    markup.Marks{Open: "~", Close: "~"},
	Code:      markup.Marks{Open: "`", Close: "`"},
	CodeBlock: markup.Marks{Open: "```\n", Close: "\n```"},
	Quote:     "> ",
	MaxLength: maxText,
})

// Connector returns the connector whatsapp, whose raw events are the bodies of Meta's webhooks.
func Connector() channel.Connector {
	mounted := new(numbers)
	return channel.Connector{
		Name:   "whatsapp",
		Open:   func(account channel.Account) (channel.Adapter, error) { return open(account, mounted) },
		Format: format,
		Starter: channel.Starter{
			Keys: "phone_number_id: ${WHATSAPP_PHONE_NUMBER_ID} # the number's id in the app's API Setup, not the number\n" +
				"token: ${WHATSAPP_TOKEN} # a system user's access token\n" +
				"app_secret: ${WHATSAPP_APP_SECRET} # from the app's basic settings\n" +
				"verify_token: ${WHATSAPP_VERIFY_TOKEN} # any secret word; give Meta the same",
			Note:    "Meta calls /in/whatsapp/main on the public port",
			Public:  true,
			Samples: map[string]string{"phone_number_id": "1", "token": "sample", "app_secret": "sample", "verify_token": "sample"},
		},
	}
}

type options struct {
	PhoneNumberID string `yaml:"phone_number_id"`
	Token         string `yaml:"token"`
	AppSecret     string `yaml:"app_secret"`
	VerifyToken   string `yaml:"verify_token"`
	BaseURL       string `yaml:"base_url"`
	MediaDir      string `yaml:"media_dir"`
	ListButton    string `yaml:"list_button"`
}

type adapter struct {
	options
	web.Connections
	account   channel.Account
	mounted   *numbers
	chats     chats
	reactions reactions
}

var (
	idForm        = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	endsInVersion = regexp.MustCompile(`/v[0-9]+\.[0-9]+$`)
)

func open(account channel.Account, mounted *numbers) (channel.Adapter, error) {
	o := options{BaseURL: graphURL}
	err := account.Options.Decode(&o)
	if err != nil {
		return nil, err
	}
	o.BaseURL, err = web.BaseURL("base_url", o.BaseURL)
	if err != nil {
		return nil, err
	}
	if !endsInVersion.MatchString(o.BaseURL) {
		o.BaseURL += "/" + graphVersion
	}
	for _, value := range []*string{&o.PhoneNumberID, &o.Token, &o.AppSecret, &o.VerifyToken} {
		*value = strings.TrimSpace(*value)
	}
	o.ListButton = markup.Label(cmp.Or(o.ListButton, "Choose"), maxButtonTitle)
	switch {
	case !idForm.MatchString(o.PhoneNumberID):
		return nil, errors.New("phone_number_id: want the number's id from the app's API Setup, not the phone number")
	case o.Token == "":
		return nil, errors.New("token: want an access token with the permission whatsapp_business_messaging")
	case o.AppSecret == "":
		return nil, errors.New("app_secret: want the app's secret, with which Meta signs its webhooks")
	case o.VerifyToken == "":
		return nil, errors.New("verify_token: want a secret word of your own, which you also give Meta with the callback URL")
	}
	a := &adapter{options: o, account: account, Connections: web.NewConnections(), mounted: mounted}
	a.chats.byID.Keep = keptChats
	return a, nil
}

func format(account channel.Account) (channel.Ingester, error) {
	var o struct {
		PhoneNumberID string `yaml:"phone_number_id"`
	}
	err := account.Options.Decode(&o)
	return ingester{phoneNumberID: strings.TrimSpace(o.PhoneNumberID)}, err
}

func (a *adapter) Profile() channel.Profile {
	return channel.Profile{
		Capabilities: []schemas.Capability{
			schemas.CanReplyTo, schemas.CanMedia, schemas.CanType, schemas.CanButtons, schemas.CanReact, schemas.CanTemplate,
		},
		// Meta allows a number 80 messages a second, and counts those that come in too.
		Markup: dialect, MaxLength: maxText, Rate: 40, LaneRate: 1,
	}
}

// Check asks for the phone number's own record, which takes the same way and token as a send. So it is also the probe.
func (a *adapter) Check(ctx context.Context) error {
	var number struct {
		ID schemas.ID `json:"id"`
	}
	if err := a.call(ctx, http.MethodGet, a.PhoneNumberID+"?fields=id", nil, &number); err != nil {
		return fmt.Errorf("ask Meta about the phone number: %w", err)
	}
	if number.ID == "" {
		return errors.New("the answer about the phone number is not from the Graph API: check base_url")
	}
	return nil
}
