package openai

// WithoutReasoning returns what is streamed of a complete answer that comes in these pieces.
func WithoutReasoning(pieces []string) (streamed string) {
	var filter reasoningFilter
	for _, piece := range pieces {
		streamed += filter.write(piece)
	}
	return streamed + filter.end(true)
}
