package channel

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/internal/text/loose"
	"github.com/chatweir/chatweir/schemas"
)

var decodeEvent = loose.Decoder[schemas.Event]()

// ReadEvent reads an event in chatweir's own format, as tolerantly as ingest does, for an
// [Ingester] that finds one inside its payload. It does not check for required fields,
// and its errors quote nothing. The writer is an outside program, so the media's handles are removed.
func ReadEvent(data []byte) (schemas.Event, error) {
	var event schemas.Event
	err := decodeEvent(bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))), &event)
	if _, badField := errors.AsType[*loose.Fault](err); err != nil && !badField {
		return schemas.Event{}, errors.New("the event is not valid JSON")
	}
	for _, list := range fit.MediaLists(&event) {
		*list = WithDownloadURLs(nil, *list)
	}
	return event, err
}

// ParseTime reads a time as an event's timestamp is read: epoch seconds, epoch
// milliseconds, or a date and time with its zone. "" and 0 give the zero time.
func ParseTime(text string) (time.Time, error) { return loose.Time(strings.TrimSpace(text)) }
