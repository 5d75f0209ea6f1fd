package discord

import (
	"cmp"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// content is all that a message can show.
type content struct {
	Content     string       `json:"content"`
	Embeds      []embed      `json:"embeds"`
	Components  []component  `json:"components"`
	Attachments []attachment `json:"attachments"`
	Stickers    []struct {
		ID     snowflake `json:"id"`
		Name   string    `json:"name"`
		Format int       `json:"format_type"`
	} `json:"sticker_items"`
	Poll *struct {
		Question pollText `json:"question"`
		Answers  []struct {
			Media pollText `json:"poll_media"`
		} `json:"answers"`
	} `json:"poll"`
	Activity *struct{} `json:"activity"`
	Theme    *struct{} `json:"shared_client_theme"`
	// Snapshots holds the message that this one forwards.
	Snapshots []struct {
		Message message `json:"message"`
	} `json:"message_snapshots"`
}

type attachment struct {
	URL         string `json:"url"`
	Filename    string `json:"filename"`
	ContentType string `json:"content_type"`
	Size        int64  `json:"size"`
}

type pollText struct {
	Text string `json:"text"`
}

// embed is an app's card, or the preview of a link.
type embed struct {
	Title       string `json:"title,omitzero"`
	URL         string `json:"url,omitzero"`
	Description string `json:"description,omitzero"`
	Author      struct {
		Name string `json:"name"`
	} `json:"author,omitzero"`
	Fields []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"fields,omitzero"`
	Image struct {
		URL string `json:"url"`
	} `json:"image,omitzero"`
	Footer struct {
		Text string `json:"text"`
	} `json:"footer,omitzero"`
}

// component is a row, a button, a text or another piece of an app's layout.
type component struct {
	Type       int         `json:"type"`
	Content    string      `json:"content,omitzero"`
	Label      string      `json:"label,omitzero"`
	Style      int         `json:"style,omitzero"`
	CustomID   string      `json:"custom_id,omitzero"`
	Components []component `json:"components,omitzero"`
	Accessory  *component  `json:"accessory,omitzero"`
}

// The types of component that we write, or read apart from others.
const (
	componentRow       = 1
	componentButton    = 2
	componentSeparator = 14
)

// componentNames are for those that show no text. Any other is a "component".
var componentNames = map[int]string{componentButton: "button", 3: "menu", 5: "menu", 6: "menu", 7: "menu", 8: "menu", 11: "image", 12: "gallery", 13: "file"}

// text is what the sender wrote, and then lines that stand for what else the message shows.
func (m *message) text() string {
	c := &m.content
	shown := []string{c.Content}
	if c.Poll != nil {
		shown = append(shown, "[poll] "+c.Poll.Question.Text)
		for _, answer := range c.Poll.Answers {
			shown = append(shown, "- "+answer.Media.Text)
		}
	}
	for _, e := range c.Embeds {
		// The preview of a link is left out. Its address is in the text, and it comes and goes with no edit.
		isPreview := strings.Contains(c.Content, "://") && e.URL != "" && (!m.Author.Bot || strings.Contains(c.Content, e.URL))
		if !isPreview {
			shown = append(shown, e.text())
		}
	}
	for _, piece := range c.Components {
		shown = piece.appendText(shown)
	}
	if c.Activity != nil {
		shown = append(shown, "[invitation to an activity]")
	}
	if c.Theme != nil {
		shown = append(shown, "[theme]")
	}
	if len(c.Snapshots) > 0 { // its words are another's, so they travel apart
		shown = append(shown, "[forwarded message]")
	}
	return lines(shown...)
}

func (e embed) text() string {
	shown := []string{e.Author.Name, e.Title, e.URL, e.Description}
	for _, field := range e.Fields {
		shown = append(shown, field.Name+": "+field.Value)
	}
	return strings.TrimSpace("[embed] " + lines(append(shown, e.Image.URL, e.Footer.Text)...))
}

func (c component) appendText(shown []string) []string {
	if c.Content == "" && len(c.Components) == 0 && c.Type != componentSeparator {
		return append(shown, strings.TrimSpace("["+cmp.Or(componentNames[c.Type], "component")+"] "+c.Label))
	}
	shown = append(shown, c.Content)
	for _, inner := range c.Components {
		shown = inner.appendText(shown)
	}
	if c.Accessory != nil {
		shown = c.Accessory.appendText(shown)
	}
	return shown
}

// lines joins the texts that are not empty.
func lines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}

// readable returns the text with names in place of the ids of mentioned users.
func (m *message) readable() string {
	var pairs []string
	for _, u := range m.Mentions {
		if u.name() != "" {
			pairs = append(pairs, "<@"+u.ID.String()+">", "@"+u.name(), "<@!"+u.ID.String()+">", "@"+u.name())
		}
	}
	return strings.NewReplacer(pairs...).Replace(m.text())
}

// media returns the files, those of a forwarded message included. holder is the message that shows them.
func (c *content) media(holder *message) (all []schemas.Media) {
	add := func(item schemas.Media) {
		item.Kind, item.MessageID = web.MediaKind(item), holder.ID.String()
		item.Handle = fileHandle{holder.ChannelID, holder.ID, item.URL}.String()
		all = append(all, item)
	}
	for _, file := range c.Attachments {
		add(schemas.Media{Name: file.Filename, ContentType: file.ContentType, Size: file.Size, URL: file.URL})
	}
	for _, sticker := range c.Stickers {
		extension := cmp.Or(map[int]string{3: ".json", 4: ".gif"}[sticker.Format], ".png")
		add(schemas.Media{Kind: "sticker", Name: sticker.Name + extension, URL: "https://media.discordapp.net/stickers/" + sticker.ID.String() + extension})
	}
	if len(c.Snapshots) > 0 {
		all = append(all, c.Snapshots[0].Message.media(holder)...)
	}
	return all
}
