package discord_test

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// This file has the fake's files, buttons, mentions and reactions.

// find returns the index of the message that a request names, or -1.
func (f *fake) find(r *http.Request) int {
	return slices.IndexFunc(f.messages, func(m *posted) bool {
		return fmt.Sprint(m.id) == r.PathValue("m") && m.channel == cmp.Or(r.PathValue("channel"), m.channel)
	})
}

func (f *fake) oneMessage(r *http.Request) (int, any) {
	i := f.find(r)
	switch {
	case f.noHistory:
		return 403, object{"code": 50001, "message": "Missing Access"}
	case i < 0:
		return 404, object{"code": 10008, "message": "Unknown Message"}
	}
	f.sign(f.messages[i])
	return 200, f.messages[i].object()
}

// sign gives a message's file an address that is good for now.
func (f *fake) sign(m *posted) {
	for _, file := range m.files {
		address := fmt.Sprintf("%s/attachments/%d?ex=%d", cmp.Or(f.fileHost, f.URL), m.id, f.signature)
		m.extra = object{"attachments": []object{{"filename": file.Name, "size": len(file.Data), "url": address}}}
	}
}

// postFile posts a file as Ada.
func (f *fake) postFile(channel string, file channeltest.File) {
	f.with(func() {
		m := &posted{id: f.nextID(), channel: channel, author: adaID, files: []channeltest.File{file}}
		f.sign(m)
		f.add(m)
	})
}

func (f *fake) download(w http.ResponseWriter, r *http.Request) {
	f.with(func() {
		switch i := f.find(r); {
		case r.Header.Get("Authorization") != "":
			w.WriteHeader(http.StatusTeapot)
		case i < 0 || r.FormValue("ex") != fmt.Sprint(f.signature):
			http.NotFound(w, r)
		default:
			_, _ = w.Write(f.messages[i].files[0].Data)
		}
	})
}

func (f *fake) react(r *http.Request) (int, any) {
	i := f.find(r)
	if i < 0 {
		return 404, object{"code": 10008, "message": "Unknown Message"}
	}
	if m := f.messages[i]; !slices.Contains(m.reactions, r.PathValue("emoji")) {
		m.reactions = append(m.reactions, r.PathValue("emoji"))
	}
	return 204, nil
}

func (m *posted) buttonRows() (rows [][]schemas.PartButton) {
	components, _ := m.request["components"].([]any)
	for _, row := range components {
		var buttons []schemas.PartButton
		for _, button := range row.(object)["components"].([]any) {
			buttons = append(buttons, schemas.PartButton{Token: button.(object)["custom_id"].(string), Label: button.(object)["label"].(string)})
		}
		rows = append(rows, buttons)
	}
	return rows
}

func (m *posted) buttonsFit() bool {
	return !slices.ContainsFunc(m.buttonRows(), func(row []schemas.PartButton) bool {
		return len(row) > 5 || slices.ContainsFunc(row, func(b schemas.PartButton) bool { return markup.Length(b.Label) > 80 })
	})
}

// notified returns those whom the text mentions and allowed_mentions lets through.
func (m *posted) notified() (ids []string) {
	allowed, limited := m.request["allowed_mentions"].(object)
	users, _ := allowed["users"].([]any)
	for _, match := range regexp.MustCompile(`@(\d+>|everyone|here)`).FindAllStringSubmatch(m.content, -1) {
		if id := strings.TrimSuffix(match[1], ">"); !limited || slices.Contains(users, any(id)) {
			ids = append(ids, id)
		}
	}
	return ids
}

// click has Ada press a button. The interaction's token is "for-" and the button's.
func (f *fake) click(channel, customID string) {
	f.with(func() {
		f.dispatch("INTERACTION_CREATE", object{
			"id": fmt.Sprint(f.nextID()), "application_id": botID, "type": 3, "token": "for-" + customID, "guild_id": guildID,
			"channel_id": channel, "channel": f.channel(channel), "member": object{"user": author(adaID)},
			"data": object{"component_type": 2, "custom_id": customID},
		})
	})
}

func (f *fake) answerClick(r *http.Request) (int, any) {
	token, body := r.PathValue("token"), readBody(r.Body, "discord.RESTPostAPIInteractionCallbackJSONBody")
	if len(f.answers[token]) > 0 {
		f.answers[token] = append(f.answers[token], "again")
		return 400, object{"code": 40060, "message": "Interaction has already been acknowledged."}
	}
	f.answers[token] = []string{fmt.Sprint("type ", body["type"])}
	if data, ok := body["data"].(object); ok {
		f.answers[token] = append(f.answers[token], fmt.Sprintf("flags %v: %s", data["flags"], data["content"]))
	}
	return 204, nil
}

func (f *fake) followUp(r *http.Request) (int, any) {
	token, body := r.PathValue("token"), readBody(r.Body, "discord.RESTPostAPIInteractionFollowupJSONBody")
	if len(f.answers[token]) == 0 {
		return 404, object{"code": 10015, "message": "Unknown Webhook"}
	}
	f.answers[token] = append(f.answers[token], fmt.Sprintf("flags %v: %s", body["flags"], body["content"]))
	return 204, nil
}
