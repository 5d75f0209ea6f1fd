package config

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

func words[T ~string](values ...T) (names []string) {
	for _, value := range values {
		names = append(names, string(value))
	}
	return names
}

// choices lists the values of each type that is a choice. They are read in any letter case.
var choices = map[reflect.Type][]string{
	reflect.TypeFor[Policy]():                   words(Pairing, Allowlist, Open, Disabled),
	reflect.TypeFor[Busy]():                     words(BusyQueue, BusyMerge, BusyInterrupt),
	reflect.TypeFor[Scope]():                    words(ScopeMain, ScopePerPeer, ScopePerChannelPeer, ScopePerAccountChannelPeer),
	reflect.TypeFor[Visibility]():               words(VisibleAll, VisibleAllowlist, VisibleAllowlistQuote),
	reflect.TypeFor[OnUnknown]():                words(Park, Resend),
	reflect.TypeFor[Sync]():                     words(SyncVerified, SyncAssumed),
	reflect.TypeFor[Edits]():                    words(EditsRerun, EditsUpdate, EditsIgnore),
	reflect.TypeFor[Trigger]():                  words(OnReaction),
	reflect.TypeFor[Streaming]():                words(StreamOff, StreamBlocks, StreamPreview),
	reflect.TypeFor[Role]():                     words(RoleOperator, RoleConnector, RoleAgent, RoleHook, RoleSender, RoleDashboard),
	reflect.TypeFor[schemas.ConversationKind](): words(schemas.Direct, schemas.Group, schemas.Channel),
	reflect.TypeFor[schemas.Hook]():             words(schemas.HookReplyPayloadSending, schemas.HookMessageSending, schemas.HookMessageSent),
	reflect.TypeFor[schemas.Capability]():       words(schemas.Capabilities()...),
	reflect.TypeFor[markup.Dialect]():           words(markup.Dialects()...),
}

// decode writes n into v, leaving what n doesn't mention as it is.
func decode(n *node, v reflect.Value) error {
	if n.kind == null {
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return decode(n, v.Elem())
	case reflect.Struct:
		return decodeStruct(n, v)
	case reflect.Map:
		return decodeMap(n, v)
	case reflect.Slice:
		return decodeList(n, v)
	}
	if n.kind != scalar {
		return n.errorf("want a single value, not a list or keys")
	}
	if want := decodeScalar(n.text, v); want != "" && n.secret {
		return n.errorf("want %s", want)
	} else if want != "" {
		return n.errorf("want %s, not %q", want, n.text)
	}
	return nil
}

// decodeScalar returns what was wanted, if text isn't that.
func decodeScalar(text string, v reflect.Value) (want string) {
	word := strings.ToLower(strings.TrimSpace(text))
	switch {
	case choices[v.Type()] != nil:
		if v.SetString(word); !slices.Contains(choices[v.Type()], word) {
			return "one of " + strings.Join(choices[v.Type()], ", ")
		}
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(strings.ReplaceAll(word, " ", ""))
		if v.SetInt(int64(d)); err != nil || d < 0 {
			return "a duration such as 500ms, 30s, 5m or 24h"
		}
	case v.Type() == reflect.TypeFor[Bytes]():
		size, err := humanize.ParseBytes(word)
		if v.SetInt(int64(size)); err != nil || size > math.MaxInt64 || strings.Contains(word, ",") {
			return "a size such as 500MB or 10GiB"
		}
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		v.SetBool(word == "true" || word == "yes" || word == "on")
		if !v.Bool() && word != "false" && word != "no" && word != "off" {
			return "true or false"
		}
	case v.CanInt():
		number, err := strconv.ParseInt(word, 10, v.Type().Bits())
		if v.SetInt(number); err != nil {
			return "a whole number"
		}
	case v.CanFloat():
		number, err := strconv.ParseFloat(word, 64)
		if v.SetFloat(number); err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return "a number"
		}
	default:
		return "nothing: a " + v.Type().String() + " can't be configured"
	}
	return ""
}

func decodeList(n *node, v reflect.Value) error {
	items := n.items
	if n.kind == scalar { // one value is a list of one
		items = []*node{n}
	} else if n.kind != sequence {
		return n.errorf("want a list")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if item.kind == null {
			return item.errorf("an entry is empty")
		}
		if err := decode(item, v.Index(i)); err != nil {
			return err
		}
		if entry := v.Index(i); entry.Kind() == reflect.String {
			entry.SetString(strings.TrimSpace(entry.String()))
		}
	}
	return nil
}

func decodeMap(n *node, v reflect.Value) error {
	if n.kind != mapping {
		return n.errorf("want keys with values")
	}
	v.Set(reflect.MakeMap(v.Type()))
	for i, key := range n.keys {
		item, entry := n.items[i], reflect.New(v.Type().Elem()).Elem()
		switch entry.Interface().(type) {
		case *Agent:
			agent := DefaultAgent()
			agent.Options = options{node: &node{place: item.place}}
			entry.Set(reflect.ValueOf(&agent))
		case *Account:
			if item.kind == scalar || item.kind == sequence {
				return item.errorf("want an account's keys; %s", underAnAccount(key))
			}
			if key != AnyAccount {
				item = item.over(n.get(AnyAccount))
			}
			account := defaultAccount()
			account.Options = options{node: &node{place: item.place}}
			entry.Set(reflect.ValueOf(&account))
		}
		if err := decode(item, entry); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(strings.TrimSpace(key)).Convert(v.Type().Key()), entry)
	}
	return nil
}

func decodeStruct(n *node, v reflect.Value) error {
	fields := fieldsOf(v.Type())
	if n.kind != mapping {
		return n.errorf("want keys with values; %s", offer(fields))
	}
	rest, written := &node{place: n.place, kind: mapping, taken: fields}, map[string]bool{}
	for i, key := range n.keys {
		if field, ok := fields[key]; !ok {
			rest.keys, rest.items = append(rest.keys, key), append(rest.items, n.items[i])
		} else if err := decode(n.items[i], v.FieldByIndex(field.Index)); err != nil {
			return err
		}
		written[key] = n.items[i].kind != null
	}
	switch target := v.Addr().Interface().(type) {
	case *Delivery:
		target.written = written
	case *Account:
		target.Options = options{rest, n}
		return nil
	case *Agent:
		target.Options = options{rest, n}
		return nil
	}
	if len(rest.keys) == 0 {
		return nil
	}
	maps.Copy(fields, n.taken)
	return rest.items[0].errorf("unknown key; %s", n.adviceOn(rest.keys[0], fields))
}

// fieldsOf returns a struct's fields by their keys.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			fields[name] = field
		}
	}
	return fields
}

func offer(fields map[string]reflect.StructField) string {
	if len(fields) == 0 {
		return "there is nothing to set here"
	}
	return "here you can set " + strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
}

// adviceOn says what to do about a key of n that is none of its fields.
func (n *node) adviceOn(key string, fields map[string]reflect.StructField) string {
	var homes []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if t := fields[name].Type; t.Kind() != reflect.Struct || fieldsOf(t)[key].Type == nil {
			continue
		}
		if strings.HasPrefix(n.key, "channels.") && strings.HasSuffix(n.key, "."+name) { // it is there, and the account is missing
			return underAnAccount(name)
		}
		homes = append(homes, name)
	}
	if len(homes) > 0 {
		return "it belongs under " + strings.Join(homes, " or ")
	}
	return offer(fields)
}

func underAnAccount(key string) string {
	return "here " + key + " names an account, and settings go one level down, under a name such as main"
}

// options are the keys of an account or agent that are left for its adapter.
type options struct {
	*node
	// all has the keys that chatweir took too.
	all *node
}

// NoOptions holds no keys.
var NoOptions channel.Options = options{node: &node{}}

func (o options) Decode(v any) error { return decode(o.node, reflect.ValueOf(v)) }

// At returns err as a fault in the account or agent that o belongs to, unless it names a place already.
// An error that starts with one of its keys, as in "token: want …", is a fault at that key.
func At(o channel.Options, err error) error {
	if _, placed := errors.AsType[*Error](err); placed {
		return err
	}
	if key, problem, _ := strings.Cut(err.Error(), ": "); o.(options).all.get(key) != nil {
		return o.(options).all.at(key).errorf("%s", problem)
	}
	return o.(options).errorf("%w", err)
}

// SameOptions reports whether a and b hold the same keys and values.
func SameOptions(a, b channel.Options) bool { return same(a.(options).node, b.(options).node) }

func same(a, b *node) bool {
	return a.text == b.text && slices.Equal(a.keys, b.keys) && slices.EqualFunc(a.items, b.items, same)
}
