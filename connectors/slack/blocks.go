package slack

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file turns blocks and attachments into text.
//
// Blocks nest, come in dozens of shapes, and gain more with each release. They
// are read as untyped JSON, by the field names that they share, so that a new
// shape still gives its text, or else its type as a placeholder.

// maxNesting is far above what Slack takes, and bounds the work on any other input.
const maxNesting = 32

// shown returns all that a reader sees of a message, but for its files and what it shares.
func (in ingester) shown(c *content) string {
	text, _ := in.readText(c.Text)
	lines := []string{text}
	for _, block := range c.Blocks {
		// The text repeats what a person typed as rich_text, and often an app's blocks.
		fields, _ := block.(map[string]any)
		if fields["type"] == "rich_text" && text != "" {
			continue
		}
		if shown := in.readBlock(block, 0); !strings.Contains(text, shown) {
			lines = append(lines, shown)
		}
	}
	for i := range c.Attachments {
		lines = append(lines, in.readAttachment(&c.Attachments[i]))
	}
	return joinFilled(lines, "\n")
}

func (in ingester) readAttachment(a *attachment) string {
	switch {
	case a.isSharedMessage(): // its words are another's, so they travel apart
		return "[forwarded message]"
	case a.FromURL != "" || a.IsAppUnfurl: // the preview of a link, whose address is in the text
		return ""
	}
	read := func(text string) string {
		text, _ = in.readText(text)
		return text
	}
	body := content{Text: a.Text, Blocks: a.Blocks}
	lines := []string{read(a.Pretext), withAddress(read(a.Title), a.TitleLink), in.shown(&body)}
	for _, field := range a.Fields {
		lines = append(lines, joinFilled([]string{read(field.Title), read(scalar(field.Value))}, ": "))
	}
	return cmp.Or(joinFilled(append(lines, read(a.Footer)), "\n"), read(a.Fallback), "[attachment]")
}

// childFields are the fields in which a block holds its texts and other blocks, in the order that they are shown.
var childFields = []string{
	"title", "rich_text_title", "subtitle", "label", "text", "body", "description", "alt_text", "fields", "details", "output",
	"elements", "child_blocks", "tasks", "rows", "items", "block", "actions", "accessory",
}

func (in ingester) readBlock(value any, depth int) string {
	if depth > maxNesting {
		return "…"
	}
	if list, isList := value.([]any); isList {
		return joinFilled(in.readEach(list, depth), "\n")
	}
	block, isBlock := value.(map[string]any)
	if !isBlock {
		return scalar(value)
	}
	field := func(name string) string { return scalar(block[name]) }
	kind := field("type")
	switch kind {
	case "divider":
		return ""
	case "text", "plain_text", "raw_text", "markdown":
		return field("text")
	case "raw_number":
		return cmp.Or(field("text"), field("value"))
	case "mrkdwn":
		text, _ := in.readText(field("text"))
		return text
	case "user":
		text, _ := in.readText("<@" + field("user_id") + ">")
		return text
	case "usergroup", "broadcast":
		return "@" + field("usergroup_id") + field("range")
	case "channel":
		return "#" + field("channel_id")
	case "emoji":
		return ":" + field("name") + ":"
	case "date":
		return cmp.Or(field("fallback"), field("timestamp"))
	case "link":
		return withAddress(field("text"), field("url"))
	case "rich_text_section", "rich_text_quote", "rich_text_preformatted":
		return strings.Join(in.readEach(block["elements"], depth), "")
	case "rich_text_list":
		return "- " + strings.Join(in.readEach(block["elements"], depth), "\n- ")
	case "table", "data_table":
		lines := []string{joinFilled([]string{"[table]", field("caption")}, " ")}
		rows, _ := block["rows"].([]any)
		for _, row := range rows {
			lines = append(lines, strings.Join(in.readEach(row, depth), " | "))
		}
		return strings.Join(lines, "\n")
	}
	var lines []string
	for _, name := range childFields {
		lines = append(lines, in.readBlock(block[name], depth+1))
	}
	text := joinFilled(lines, "\n")
	if kind != "" && kind != "rich_text" && (text == "" || slices.Contains([]string{"button", "image", "video", "data_visualization"}, kind)) {
		return joinFilled([]string{"[" + strings.ReplaceAll(kind, "_", " ") + "]", text}, " ")
	}
	return text
}

func (in ingester) readEach(value any, depth int) []string {
	list, _ := value.([]any)
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i] = in.readBlock(item, depth+1)
	}
	return texts
}

// scalar returns a JSON string or number as text, and anything else as "".
func scalar(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return ""
}

func withAddress(label, address string) string {
	if label == "" || address == "" || label == address {
		return cmp.Or(label, address)
	}
	return fmt.Sprintf("%s (%s)", label, address)
}

// joinFilled joins the texts that are not empty.
func joinFilled(texts []string, separator string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}
