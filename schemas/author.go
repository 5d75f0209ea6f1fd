package schemas

// Author is who wrote an entry of a conversation.
type Author struct {
	Kind AuthorKind `json:"kind"`
	ID   string     `json:"id,omitempty" jsonschema:"oneof_type=string;number"`
	Name string     `json:"name,omitempty"`
}

// AuthorKind is what sort of writer an [Author] is.
type AuthorKind string

// The kinds of author. All but the first write on the bot's side.
const (
	AuthorUser  AuthorKind = "user"
	AuthorAgent AuthorKind = "agent"
	// AuthorHuman is a person who has taken a session over.
	AuthorHuman AuthorKind = "human"
	// AuthorSystem is a program that sends by request, or chatweir itself.
	AuthorSystem AuthorKind = "system"
)
