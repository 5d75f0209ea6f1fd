package record

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/schemas"
)

func TestContextSurvivesItsStoredForm(t *testing.T) {
	for _, texts := range [][4]string{
		{"[head] words", "words", "words", "words"},
		{"[head] other", "words", "other", ""},
		{"[head]", "", "", ""},
		{"", "words", "", "/go"},
	} {
		want := &schemas.Context{
			Agent: "a", SessionKey: "k", SessionID: "s", Channel: "c", Account: "main", MessageID: "m1", MessageIDs: []string{"m1"},
			Kind: schemas.KindMessage, Admission: schemas.Dispatch, Sender: schemas.Sender{ID: "u"}, Route: schemas.Route{Agent: "a"}, Reply: schemas.ReplyPlan{To: "t"},
			Body: texts[0], RawBody: texts[1], BodyForAgent: texts[2], CommandBody: texts[3], WasMentioned: true, Media: []schemas.Media{{}},
		}
		r := &Record{Agent: "a", SessionKey: "k", Channel: "c", Account: "main", MessageID: "m1", Admission: schemas.Dispatch}
		r.Facts.Set(&Facts{SessionID: "s", Route: want.Route, Reply: want.Reply, WasMentioned: true})
		r.SetContext(want)
		stored := r.Append(nil)
		if n := bytes.Count(stored, []byte("words")); n > 1 {
			t.Errorf("the text is stored %d times", n)
		}
		r, err := Decode(stored)
		if err != nil {
			t.Fatal(err)
		}
		got, err := r.FullContext()
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("error %v (-want +got):\n%s", err, diff)
		}
	}
}
