package whatsapp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/schemas"
)

// content is what a message shows.
type content struct {
	Type string `json:"type"`
	Text struct {
		Body string `json:"body"`
	} `json:"text"`
	Image    incomingFile `json:"image"`
	Video    incomingFile `json:"video"`
	Audio    incomingFile `json:"audio"`
	Document incomingFile `json:"document"`
	Sticker  incomingFile `json:"sticker"`
	Location struct {
		Latitude  schemas.ID `json:"latitude"`
		Longitude schemas.ID `json:"longitude"`
		Name      string     `json:"name"`
		Address   string     `json:"address"`
	} `json:"location"`
	Contacts []card `json:"contacts"`
	// Button is a quick reply of a template.
	Button struct {
		Text    string `json:"text"`
		Payload string `json:"payload"`
	} `json:"button"`
	Interactive struct {
		Type   string `json:"type"`
		Button choice `json:"button_reply"`
		Row    choice `json:"list_reply"`
		Form   struct {
			Response string `json:"response_json"`
		} `json:"nfm_reply"`
	} `json:"interactive"`
	Order struct {
		Text  string `json:"text"`
		Items []struct {
			Product  string     `json:"product_retailer_id"`
			Quantity schemas.ID `json:"quantity"`
			Price    schemas.ID `json:"item_price"`
			Currency string     `json:"currency"`
		} `json:"product_items"`
	} `json:"order"`
	Unsupported struct {
		Type string `json:"type"`
	} `json:"unsupported"`
}

// choice is a button, or a row of a list, that was clicked.
type choice struct {
	ID string `json:"id"`
}

type incomingFile struct {
	ID          schemas.ID `json:"id"`
	ContentType string     `json:"mime_type"`
	Name        string     `json:"filename"`
	Caption     string     `json:"caption"`
}

// card is a contact that someone shared.
type card struct {
	Name struct {
		Full string `json:"formatted_name"`
	} `json:"name"`
	Phones []struct {
		Phone string `json:"phone"`
	} `json:"phones"`
	Emails []struct {
		Email string `json:"email"`
	} `json:"emails"`
}

// shown returns a message as text and files. Whatever has no text of its own gets a placeholder.
func (c *content) shown() (string, []schemas.Media) {
	files := map[string]*incomingFile{image: &c.Image, video: &c.Video, audio: &c.Audio, document: &c.Document, "sticker": &c.Sticker}
	if file := files[c.Type]; file != nil {
		item := schemas.Media{Kind: c.Type, ContentType: file.ContentType, Name: file.Name, Handle: string(file.ID)}
		if file.ID == "" {
			item.Error = schemas.MediaUnavailable
		}
		return file.Caption, []schemas.Media{item}
	}
	switch c.Type {
	case "text":
		return c.Text.Body, nil
	case "button":
		return cmp.Or(c.Button.Text, c.Button.Payload), nil
	case "location":
		return placeholder("location", fmt.Sprintf("%s, %s", c.Location.Latitude, c.Location.Longitude), c.Location.Name, c.Location.Address), nil
	case "contacts":
		var lines []string
		for _, shared := range c.Contacts {
			lines = append(lines, shared.placeholder())
		}
		return cmp.Or(strings.Join(lines, "\n"), "[contact]"), nil
	case "order":
		var items []string
		for _, item := range c.Order.Items {
			items = append(items, fmt.Sprintf("%s × %s at %s %s", item.Quantity, item.Product, item.Price, item.Currency))
		}
		return strings.TrimSpace(placeholder("order", items...) + " " + c.Order.Text), nil
	case "interactive":
		return placeholder("answer to a form", cmp.Or(c.Interactive.Form.Response, c.Interactive.Type)), nil
	case "unsupported", "unknown":
		return placeholder("a message that WhatsApp does not pass on", c.Unsupported.Type), nil
	}
	return placeholder("a message that can't be shown", c.Type), nil
}

func (c *card) placeholder() string {
	details := []string{c.Name.Full}
	for _, phone := range c.Phones {
		details = append(details, phone.Phone)
	}
	for _, email := range c.Emails {
		details = append(details, email.Email)
	}
	return placeholder("contact", details...)
}

func placeholder(what string, details ...string) string {
	details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" })
	if len(details) == 0 {
		return "[" + what + "]"
	}
	return "[" + what + ": " + strings.Join(details, "; ") + "]"
}
