package telegram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/schemas"
)

// content is all that a message can show. One with none of it is a notice of Telegram's, such as a join.
type content struct {
	Text            string   `json:"text"`
	Entities        []entity `json:"entities"`
	Caption         string   `json:"caption"`
	CaptionEntities []entity `json:"caption_entities"`
	Rich            *rich    `json:"rich_message"`
	files

	Location *location `json:"location"`
	Venue    *struct {
		Location location `json:"location"`
		Title    string   `json:"title"`
		Address  string   `json:"address"`
	} `json:"venue"`
	Contact *struct {
		user
		PhoneNumber string `json:"phone_number"`
	} `json:"contact"`
	Poll *struct {
		Question    string     `json:"question"`
		Description string     `json:"description"`
		Options     []listItem `json:"options"`
	} `json:"poll"`
	Checklist *struct {
		Title string     `json:"title"`
		Tasks []listItem `json:"tasks"`
	} `json:"checklist"`
	Dice *struct {
		Emoji string `json:"emoji"`
		Value int    `json:"value"`
	} `json:"dice"`
	Game       *card     `json:"game"`
	Invoice    *card     `json:"invoice"`
	Giveaway   *giveaway `json:"giveaway"`
	Winners    *giveaway `json:"giveaway_winners"`
	Story      *struct{} `json:"story"`
	PaidMedia  *struct{} `json:"paid_media"`
	WebAppData *struct {
		Button string `json:"button_text"`
		Data   string `json:"data"`
	} `json:"web_app_data"`
}

type location struct {
	Latitude  float64 `json:"latitude"`
	Longitude float64 `json:"longitude"`
}

func (l location) label() string { return fmt.Sprintf("[location %g, %g]", l.Latitude, l.Longitude) }

// listItem is an option of a poll, or a task of a checklist.
type listItem struct {
	Text        string `json:"text"`
	CompletedAt int64  `json:"completion_date"`
}

type card struct {
	Title       string `json:"title"`
	Description string `json:"description"`
}

type giveaway struct {
	Prize string `json:"prize_description"`
}

// text is what the sender wrote, and then lines that stand for what else the message shows.
// What was written comes first, so that the offsets of its entities hold.
func (c *content) text() string {
	written, shown := cmp.Or(c.Text, c.Caption), strings.TrimSpace(c.shown())
	if written == "" || shown == "" {
		return written + shown
	}
	return written + "\n" + shown
}

func (c *content) shown() string {
	switch {
	case c.Rich != nil && c.Text == "":
		return cmp.Or(c.Rich.text, "[rich message]")
	case c.Venue != nil:
		return cmp.Or(c.Location, &c.Venue.Location).label() + " " + c.Venue.Title + "\n" + c.Venue.Address
	case c.Location != nil:
		return c.Location.label()
	case c.Contact != nil:
		return "[contact] " + c.Contact.name() + " " + c.Contact.PhoneNumber
	case c.Dice != nil:
		return fmt.Sprintf("[dice] %s %d", c.Dice.Emoji, c.Dice.Value)
	case c.Poll != nil:
		return list(strings.TrimSpace("[poll] "+c.Poll.Question+"\n"+c.Poll.Description), c.Poll.Options)
	case c.Checklist != nil:
		return list("[checklist] "+c.Checklist.Title, c.Checklist.Tasks)
	case c.Game != nil:
		return "[game] " + c.Game.Title + "\n" + c.Game.Description
	case c.Invoice != nil:
		return "[invoice] " + c.Invoice.Title + "\n" + c.Invoice.Description
	case c.Giveaway != nil:
		return "[giveaway] " + c.Giveaway.Prize
	case c.Winners != nil:
		return "[giveaway winners] " + c.Winners.Prize
	case c.Story != nil:
		return "[story]"
	case c.PaidMedia != nil:
		return "[paid media]"
	case c.WebAppData != nil:
		return "[web app] " + c.WebAppData.Button + "\n" + c.WebAppData.Data
	}
	return ""
}

func list(heading string, items []listItem) string {
	lines := []string{heading}
	for _, item := range items {
		if item.CompletedAt != 0 {
			item.Text += " (done)"
		}
		lines = append(lines, item.Text)
	}
	return strings.Join(lines, "\n- ")
}

// media returns the files that the message with this id shows.
func (c *content) media(messageID string) []schemas.Media {
	all := c.file()
	if c.Rich != nil {
		all = slices.Concat(all, c.Rich.media)
	}
	for i := range all {
		all[i].MessageID = messageID
	}
	return all
}

// files are the fields that can hold the one file of a message, or of a block in a rich message.
type files struct {
	// Photo holds the sizes of one picture, the largest last.
	Photo     []file `json:"photo"`
	LivePhoto *struct {
		file
		Photo []file `json:"photo"`
	} `json:"live_photo"`
	Animation *file `json:"animation"`
	Video     *file `json:"video"`
	VideoNote *file `json:"video_note"`
	Audio     *file `json:"audio"`
	Voice     *file `json:"voice"`
	VoiceNote *file `json:"voice_note"`
	Sticker   *file `json:"sticker"`
	Document  *file `json:"document"`
}

type file struct {
	ID       string `json:"file_id"`
	Name     string `json:"file_name"`
	MIMEType string `json:"mime_type"`
	Size     int64  `json:"file_size"`
}

// file returns a list of one item, or nil.
func (f *files) file() []schemas.Media {
	sizes := f.Photo
	var photo, liveVideo *file
	if f.LivePhoto != nil {
		sizes, liveVideo = slices.Concat(f.LivePhoto.Photo, f.Photo), &f.LivePhoto.file
	}
	if len(sizes) > 0 {
		photo = &sizes[len(sizes)-1]
	}
	// An animation is repeated as a document, so documents come last.
	for _, slot := range []struct {
		file              *file
		kind, contentType string
	}{
		{photo, "image", "image/jpeg"}, {liveVideo, "video", ""}, {f.Animation, "video", ""}, {f.Video, "video", ""},
		{f.VideoNote, "video", "video/mp4"}, {f.Audio, "audio", ""}, {cmp.Or(f.Voice, f.VoiceNote), "audio", "audio/ogg"},
		{f.Sticker, "sticker", ""}, {f.Document, "document", ""},
	} {
		if slot.file != nil {
			return []schemas.Media{{
				Kind: slot.kind, ContentType: cmp.Or(slot.file.MIMEType, slot.contentType), Name: slot.file.Name, Size: slot.file.Size,
				Handle: slot.file.ID, URL: fileScheme + slot.file.ID,
			}}
		}
	}
	return nil
}
