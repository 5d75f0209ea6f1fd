package channel

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/chatweir/chatweir/schemas"
)

const (
	mediaImage      = "image"
	mediaVideo      = "video"
	mediaAudio      = "audio"
	mediaDocument   = "document"
	mediaSticker    = "sticker"
	mediaAttachment = "attachment"
)

var mediaNouns = map[string]string{
	mediaImage: "images", mediaVideo: "videos", mediaAudio: "audio attachments",
	mediaDocument: "files", mediaSticker: "stickers", mediaAttachment: "attachments",
}

// The host's MIME table is not asked, so that every node gives the same class.
var mediaExtensions = map[string][]string{
	mediaImage:    strings.Fields(".avif .bmp .gif .heic .heif .jpeg .jpg .png .svg .tif .tiff .webp"),
	mediaVideo:    strings.Fields(".3gp .avi .m4v .mkv .mov .mp4 .mpeg .mpg .webm"),
	mediaAudio:    strings.Fields(".aac .amr .caf .flac .m4a .mp3 .oga .ogg .opus .wav"),
	mediaDocument: strings.Fields(".7z .csv .doc .docx .epub .gz .htm .html .json .log .md .odp .ods .odt .pdf .ppt .pptx .rar .rtf .tar .txt .xls .xlsx .xml .yaml .yml .zip"),
}

// NormalizeMedia returns a copy of items, in the same order and number, with
// their strings trimmed. An item that lacks a Kind or a MessageID takes that of
// defaults; a Kind that is still missing follows from the content type.
func NormalizeMedia(items []schemas.Media, defaults schemas.Media) []schemas.Media {
	items = slices.Clone(items)
	for i := range items {
		m := &items[i]
		for _, field := range [...]*string{&m.Kind, &m.ContentType, &m.URL, &m.Path, &m.MessageID, &m.WorkspaceDir} {
			*field = strings.TrimSpace(*field)
		}
		m.MessageID = cmp.Or(m.MessageID, defaults.MessageID)
		m.Kind = strings.ToLower(cmp.Or(m.Kind, defaults.Kind))
		if mime := bareMIME(m.ContentType); m.Kind == "" && mime != "application/octet-stream" {
			m.Kind = classOfMIME(mime)
		}
	}
	return items
}

// MediaPlaceholder returns the text that stands for items in a line of
// history, such as "<media:image> (2 images)". It is not for a message's own body.
func MediaPlaceholder(items []schemas.Media) string {
	if len(items) == 0 {
		return ""
	}
	class := classOfMedia(items[0])
	for _, item := range items[1:] {
		if next := classOfMedia(item); next == mediaAttachment {
			class = mediaAttachment
		} else if next != class && class != mediaAttachment {
			class = mediaDocument
		}
	}
	if len(items) == 1 {
		return "<media:" + class + ">"
	}
	return "<media:" + class + "> (" + strconv.Itoa(len(items)) + " " + mediaNouns[class] + ")"
}

func classOfMedia(m schemas.Media) string {
	if kind := strings.ToLower(strings.TrimSpace(m.Kind)); mediaNouns[kind] != "" {
		return kind
	}
	url, _, _ := strings.Cut(m.URL, "#")
	url, _, _ = strings.Cut(url, "?")
	if _, afterScheme, ok := strings.Cut(url, "://"); ok { // a host's ending is no extension
		_, url, _ = strings.Cut(afterScheme, "/")
	}
	return cmp.Or(classOfMIME(bareMIME(m.ContentType)), classOfName(url), classOfName(m.Path), mediaAttachment)
}

func bareMIME(contentType string) string {
	mime, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(mime))
}

func classOfMIME(mime string) string {
	switch top, _, _ := strings.Cut(mime, "/"); top {
	case mediaImage, mediaAudio, mediaVideo:
		return top
	case "text", "application":
		return mediaDocument
	}
	return ""
}

func classOfName(name string) string {
	extension := strings.ToLower(path.Ext(strings.TrimSpace(name)))
	for class, extensions := range mediaExtensions {
		if slices.Contains(extensions, extension) {
			return class
		}
	}
	return ""
}
