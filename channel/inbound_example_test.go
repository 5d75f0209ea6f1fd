package channel_test

import (
	"fmt"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

func ExampleBuildContext() {
	at := time.Date(2026, 3, 9, 8, 15, 0, 0, time.UTC)
	context := channel.BuildContext(channel.Facts{
		Channel: "irc", Account: "eu",
		Event: schemas.Event{
			ID: "m2", Text: "hi", Timestamp: at,
			Sender:       schemas.Sender{ID: "u1", Name: "Bo"},
			Conversation: schemas.Conversation{Kind: schemas.Group, ID: "g7", Label: "Ops"},
		},
		History: []schemas.HistoryEntry{{Sender: schemas.Sender{ID: "u2", Name: "Kim"}, Text: "morning", Timestamp: at.Add(-5 * time.Minute)}},
	})
	fmt.Println(context.Body)
	// Output:
	// [Chat messages since your last reply - for context]
	// [irc Ops id:g7 Mon 2026-03-09T08:10:00Z] Kim (u2): morning
	//
	// [Current message - respond to this]
	// [irc Ops id:g7 +5m Mon 2026-03-09T08:15:00Z] Bo (u1): hi
}

func ExampleNormalizeMedia() {
	media := channel.NormalizeMedia([]schemas.Media{{ContentType: "image/png", Path: " cat.png "}}, schemas.Media{MessageID: "m1"})
	fmt.Println(media[0].Kind, media[0].Path, media[0].MessageID)
	// Output: image cat.png m1
}

func ExampleMediaPlaceholder() {
	fmt.Println(channel.MediaPlaceholder([]schemas.Media{{ContentType: "image/png"}, {Path: "dog.jpg"}}))
	// Output: <media:image> (2 images)
}

func ExampleMentions() {
	fmt.Println(channel.Mentions("@Weir, hi", "weir"), channel.Mentions("@weir_test hi", "weir"))
	// Output: true false
}

func ExampleCommandFor() {
	fmt.Println(channel.CommandFor("/status@weir now", "weir"))
	fmt.Println(channel.CommandFor("/status@otherbot", "weir"))
	// Output:
	// /status now true
	// /status@otherbot false
}

func ExampleIsCommand() {
	fmt.Println(channel.IsCommand("/help"), channel.IsCommand("/ 2 = 4"))
	// Output: true false
}
