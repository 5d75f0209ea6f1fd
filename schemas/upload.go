package schemas

// UploadAnswer answers a request, with no body, on chatweir.upload.<channel>.<account>.
type UploadAnswer struct {
	// UploadURL takes a file by POST for an hour, with its Content-Type and ?name=. It answers with the [Media] for a send request.
	UploadURL string `json:"upload_url,omitempty"`
	// Limit is the size of the largest file, in bytes.
	Limit int64 `json:"limit,omitempty"`
	// Error says why there is no address.
	Error string `json:"error,omitempty"`
}
