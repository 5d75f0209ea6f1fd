package channel_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

func ExampleSendFunc() {
	connector := channel.NewConnector("pager", channel.SendFunc(func(_ context.Context, part schemas.Part) (string, error) {
		fmt.Printf("page %s: %s\n", part.To, part.Text)
		return "p1", nil
	}))

	// chatweir does this for each account that says `connector: pager`.
	adapter, _ := connector.Open(channel.Account{Channel: "pager", Name: "main"})
	result, _ := adapter.Send(context.Background(), schemas.Part{To: "ada", Text: "The build is done."})
	fmt.Println(result.MessageIDs)
	// Output:
	// page ada: The build is done.
	// [p1]
}

func ExampleNewReceipt() {
	receipt := channel.NewReceipt([]channel.Result{
		{MessageIDs: []string{"m1"}},
		{MessageIDs: []string{"m2"}},
		{MessageIDs: []string{"m1"}},
	}, "t9", "", time.Now())
	fmt.Println(receipt.PlatformMessageIDs, len(receipt.Parts), receipt.ThreadID)
	// Output: [m1 m2] 3 t9
}

func ExampleMergeReceipts() {
	first := channel.NewReceipt([]channel.Result{{MessageIDs: []string{"m1", "m2"}}}, "", "", time.Now())
	second := channel.NewReceipt([]channel.Result{{MessageIDs: []string{"m3"}}}, "", "", time.Now())
	batch := channel.MergeReceipts(first, second)
	fmt.Println(batch.PrimaryPlatformMessageID, batch.PlatformMessageIDs)
	// Output: m1 [m1 m2 m3]
}

func ExampleAnswer() {
	fmt.Println(channel.Answer(channel.Result{}, channel.Rejected("chat_not_found", nil)).Status)
	fmt.Println(channel.Answer(channel.Result{}, errors.New("connection reset")).Status)
	// Output:
	// rejected
	// unknown
}
