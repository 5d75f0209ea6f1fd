package telegram

import (
	"strings"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// rich is a rich message as plain text, with the files and mentions in it.
//
// Its blocks and texts nest, come in some fifty shapes, and gain more with each
// release. They are read as untyped JSON, by the field names that they share, so
// that a new shape still gives its text.
type rich struct {
	text  string
	media []schemas.Media
	// mentioned has only the id or only the user name of each person.
	mentioned []user
}

// maxNesting is far above what a client can write, and bounds the work on any other input.
const maxNesting = 64

func (r *rich) UnmarshalJSON(data []byte) error {
	var message struct {
		Blocks []any `json:"blocks"`
	}
	if err := web.Unmarshal(data, &message); err != nil {
		return err
	}
	r.text = r.join(message.Blocks, "\n", 0)
	return nil
}

// join reads the items of a list, and leaves out those that show nothing.
func (r *rich) join(list any, separator string, depth int) string {
	items, _ := list.([]any)
	var texts []string
	for _, item := range items {
		if text := r.read(item, depth+1); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, separator)
}

func (r *rich) read(value any, depth int) string {
	if depth > maxNesting {
		return "…"
	}
	switch value := value.(type) {
	case string:
		return value
	case []any:
		return r.join(value, "", depth)
	case map[string]any:
		return r.readObject(value, depth)
	}
	return ""
}

func (r *rich) readObject(object map[string]any, depth int) string {
	field := func(name string) string { return r.read(object[name], depth+1) }
	kind := field("type")
	lines := []any{
		field("summary"), field("text") + field("expression") + field("alternative_text") + field("button"),
		r.join(object["blocks"], "\n", depth), r.join(object["items"], "\n", depth), r.join(object["buttons"], " | ", depth),
		r.table(object["cells"], depth), field("caption"), field("credit"),
	}
	text := r.join(lines, "\n", 0)
	switch kind {
	case "url":
		if address := field("url"); address != text {
			text += " (" + address + ")"
		}
	case "pre":
		text = "```" + field("language") + "\n" + text + "\n```"
	case "mention":
		r.mentioned = append(r.mentioned, user{Username: strings.TrimPrefix(field("username"), "@")})
	case "text_mention":
		r.mentioned = append(r.mentioned, retyped[user](object["user"]))
	case "map":
		text = strings.TrimSpace(retyped[location](object["location"]).label() + " " + text)
	case "photo", "video", "animation", "audio", "voice_note", "document":
		holder := retyped[files](map[string]any{kind: object[kind]})
		r.media = append(r.media, holder.file()...)
		text = strings.TrimSpace("[" + strings.ReplaceAll(kind, "_", " ") + "] " + text)
	}
	if object["is_checked"] == true {
		text += " (done)"
	}
	if label := field("label"); label != "" { // an item of a list
		text = label + " " + text
	}
	return text
}

// table writes a line for each row. An empty cell keeps its place.
func (r *rich) table(value any, depth int) string {
	rows, _ := value.([]any)
	lines := make([]string, len(rows))
	for i, row := range rows {
		cells, _ := row.([]any)
		texts := make([]string, len(cells))
		for j, cell := range cells {
			texts[j] = r.read(cell, depth+1)
		}
		lines[i] = strings.Join(texts, " | ")
	}
	return strings.Join(lines, "\n")
}

// retyped reads untyped JSON as a T, as far as it fits.
func retyped[T any](value any) T { return web.Lenient[T](web.JSON(value)) }
