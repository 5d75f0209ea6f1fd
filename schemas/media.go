package schemas

// Media describes one attachment. chatweir passes the facts on and never opens it.
type Media struct {
	// Kind is image, video, audio, document, sticker or unknown.
	Kind         string `json:"kind,omitempty"`
	ContentType  string `json:"content_type,omitempty"`
	URL          string `json:"url,omitempty"`
	Path         string `json:"path,omitempty"`
	Transcribed  bool   `json:"transcribed,omitempty"`
	MessageID    string `json:"message_id,omitempty" jsonschema:"oneof_type=string;number"`
	WorkspaceDir string `json:"workspace_dir,omitempty"`
}
