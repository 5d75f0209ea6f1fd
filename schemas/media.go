package schemas

// Media describes one attachment. Its bytes are in chatweir's file store if it has an ID.
type Media struct {
	// Kind is image, video, audio, document, sticker or unknown.
	Kind        string `json:"kind,omitempty"`
	ContentType string `json:"content_type,omitempty"`
	// ID names a stored file. It works only on the account that the file was stored for.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Size is in bytes.
	Size int64 `json:"size,omitempty"`
	// Text is a transcription.
	Text string `json:"text,omitempty"`
	// Error says why the file has no bytes: too_large, gone, refused, unavailable, no_room or bad_data.
	Error string `json:"error,omitempty"`
	// Data is the bytes in base64, in an event, an answer or a send request. chatweir stores them and passes on the ID.
	Data string `json:"data,omitempty"`
	// DownloadURL is a signed address for GET, good for an hour, in requests to agents, hooks and connectors.
	DownloadURL string `json:"download_url,omitempty"`
	// Handle is the platform's own name for the file, by which a built-in connector fetches it. Agents don't get it.
	Handle string `json:"handle,omitempty"`
	// URL and Path are passed on as they are. chatweir never fetches a URL that an event or an agent names.
	URL          string `json:"url,omitempty"`
	Path         string `json:"path,omitempty"`
	Transcribed  bool   `json:"transcribed,omitempty"`
	MessageID    string `json:"message_id,omitempty" jsonschema:"oneof_type=string;number"`
	WorkspaceDir string `json:"workspace_dir,omitempty"`
}

// The values of [Media.Error].
const (
	// MediaTooLarge means that the file is over limits.file, or over what the platform lets a bot fetch.
	MediaTooLarge = "too_large"
	// MediaGone means that the platform, or chatweir's store, no longer has the file.
	MediaGone = "gone"
	// MediaRefused means that the platform would not hand the file over.
	MediaRefused = "refused"
	// MediaUnavailable means that every try to fetch the file failed.
	MediaUnavailable = "unavailable"
	// MediaNoRoom means that the store is full of files that are still needed.
	MediaNoRoom = "no_room"
	// MediaBadData means that Data was not base64.
	MediaBadData = "bad_data"
)

// NeedsFetch reports whether m's bytes are still on the platform, with no try to fetch them having ended.
func (m Media) NeedsFetch() bool { return m.Handle != "" && m.ID == "" && m.Error == "" }
