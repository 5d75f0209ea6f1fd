package cli

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCmd struct {
	Shell word `arg:"" of:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCmd) Help() string {
	return `Put its line in the shell's start-up file:

    source <(chatweir completion bash)
    source <(chatweir completion zsh)     # after compinit
    chatweir completion fish | source`
}

// completeCommand is what the scripts call, with the words so far, so that they stay right across releases.
const completeCommand = "__complete"

var completionScripts = map[word]string{
	"bash": `_chatweir() {
  local IFS=$'\n'
  COMPREPLY=($("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _chatweir chatweir
`,
	"zsh": `#compdef chatweir
_chatweir() {
  local -a choices
  choices=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#choices )); then compadd -a choices; else _files; fi
}
if [[ $funcstack[1] == _chatweir ]]; then _chatweir; else compdef _chatweir chatweir; fi
`,
	"fish": `function __chatweir
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l choices ($words[1] __complete $words[2..] "$current" 2>/dev/null)
    if set -q choices[1]
        printf '%s\n' $choices
    else
        __fish_complete_path "$current"
    end
end
complete -c chatweir -f -a '(__chatweir)'
`,
}

func (c *completionCmd) Run(a *app) error {
	if a.JSON {
		return usagef("a script is not JSON; leave out --json")
	}
	a.Printf("%s", completionScripts[c.Shell])
	return nil
}

// Completer returns the function behind shell completion. It takes the words of a command line, less
// the program's name, and returns what the last one can become.
func Completer(builtins Builtins) func(words []string) []string {
	root := newParser(new(commands), builtins, "").Model.Node
	return func(words []string) []string { return complete(root, words) }
}

// complete returns what the last of the words can become. With none, the shell offers files.
func complete(command *kong.Node, words []string) (choices []string) {
	current, prefix := words[len(words)-1], ""
	var awaited *kong.Flag // the flag whose value comes next
	for _, word := range words[:len(words)-1] {
		switch child := slices.IndexFunc(command.Children, func(n *kong.Node) bool { return n.Name == word }); {
		case word == "=": // bash makes a word of it
		case awaited != nil:
			awaited = nil
		case child >= 0:
			command = command.Children[child]
		default:
			awaited = valueFlag(command, word)
		}
	}
	if flag, _, joined := strings.Cut(current, "="); current == "=" {
		current = ""
	} else if joined && awaited == nil {
		awaited, prefix = valueFlag(command, flag), flag+"="
	}
	offer := func(value *kong.Value) {
		for _, choice := range choicesOf(value) {
			choices = append(choices, prefix+choice)
		}
	}
	switch {
	case awaited != nil:
		offer(awaited.Value)
	case strings.HasPrefix(current, "-"):
		for _, flag := range flagsOf(command) {
			choices = append(choices, "--"+flag.Name)
		}
	case len(command.Positional) > 0:
		offer(command.Positional[0])
	default:
		for _, child := range command.Children {
			choices = append(choices, child.Name)
		}
	}
	return slices.DeleteFunc(choices, func(choice string) bool { return !strings.HasPrefix(choice, current) })
}

func flagsOf(command *kong.Node) []*kong.Flag {
	if command.DefaultCmd != nil {
		command = command.DefaultCmd
	}
	return slices.DeleteFunc(slices.Concat(command.AllFlags(true)...), func(flag *kong.Flag) bool { return !applies(flag, command) })
}

// valueFlag returns the flag that a word names, if that takes a value.
func valueFlag(command *kong.Node, word string) *kong.Flag {
	for _, flag := range flagsOf(command) {
		if !flag.IsBool() && (word == "--"+flag.Name || word == "-"+string(flag.Short)) {
			return flag
		}
	}
	return nil
}
