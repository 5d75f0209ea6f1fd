package discord_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/chatweir/chatweir/internal/testkit/wirelog"
)

// gateway is the fake's one session. Its fields are guarded by the fake's lock.
type gateway struct {
	session string
	// replay holds every dispatch of the session.
	replay []object
	socket *websocket.Conn
	// deaf is a connection that gets no more answers to its heartbeats.
	deaf *websocket.Conn
	// heartbeatMS is 45 s unless it is set.
	heartbeatMS         int
	identifies, resumes int
	// refusals is how many of the next dials fail.
	refusals int
}

func (f *fake) socketURL() string { return strings.Replace(f.URL, "http", "ws", 1) + "/socket" }

func (f *fake) gatewayBot(*http.Request) (int, any) {
	return 200, object{"url": f.socketURL(), "session_start_limit": object{"total": 1000, "remaining": f.sessionsLeft, "reset_after": 3_600_000}}
}

func write(socket *websocket.Conn, frame object) {
	wirelog.Value("discord.GatewayReceivePayload", frame)
	if socket != nil {
		_ = wsjson.Write(context.Background(), socket, frame) // a bot that is away gets it by resuming
	}
}

func (f *fake) dispatch(name string, data any) {
	if f.session != "" {
		frame := object{"op": 0, "t": name, "s": len(f.replay) + 1, "d": data}
		f.replay = append(f.replay, frame)
		write(f.socket, frame)
	}
}

func (f *fake) connect(w http.ResponseWriter, r *http.Request) {
	if r.URL.RawQuery != "v=10&encoding=json" {
		http.NotFound(w, r)
		return
	}
	refused := false
	f.with(func() { refused, f.refusals = f.refusals > 0, max(f.refusals-1, 0) })
	if refused {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	f.with(func() {
		write(socket, object{"op": 10, "t": nil, "s": nil, "d": object{"heartbeat_interval": cmp.Or(f.heartbeatMS, 45000)}})
	})
	for {
		var command struct {
			Op int
			D  any
		}
		err := wsjson.Read(context.Background(), socket, &command)
		var refusal websocket.StatusCode
		f.with(func() {
			if code := websocket.CloseStatus(err); code == websocket.StatusNormalClosure || code == websocket.StatusGoingAway {
				f.session = ""
			} else if data, _ := command.D.(object); err == nil {
				refusal = f.obey(socket, command.Op, data)
			}
		})
		if refusal != 0 {
			_ = socket.Close(refusal, "refused")
		}
		if err != nil || refusal != 0 {
			return
		}
	}
}

func (f *fake) obey(socket *websocket.Conn, op int, data object) websocket.StatusCode {
	if op != 1 {
		wirelog.Value("discord.GatewaySendPayload", object{"op": op, "d": data})
	}
	switch {
	case op == 1 && socket == f.deaf:
	case op == 1:
		write(socket, object{"op": 11})
	case data["token"] != token:
		return 4004
	case op == 2:
		f.identifies++
		if intents, _ := data["intents"].(float64); f.noIntent && int(intents)&(1<<15) != 0 {
			return 4014
		}
		f.session, f.replay, f.socket = fmt.Sprint("session-", f.identifies), nil, socket
		guilds := []object{{"id": guildID, "unavailable": true}}
		for i := range 2499 { // the most that one connection serves; these stay unavailable
			guilds = append(guilds, object{"id": fmt.Sprint(1<<60 + i), "unavailable": true})
		}
		f.dispatch("READY", object{
			"session_id": f.session, "resume_gateway_url": f.socketURL(), "user": author(botID),
			"guilds": guilds,
		})
		f.dispatch("GUILD_CREATE", object{
			"id": guildID, "joined_at": "2020-01-01T00:00:00+00:00", "description": strings.Repeat("large ", 10_000),
			"channels": []object{f.channel(general)}, "threads": []object{f.channel(thread)},
		})
	case op == 6 && data["session_id"] == f.session:
		seq, _ := data["seq"].(float64)
		if int(seq) > len(f.replay) {
			return 4007
		}
		f.resumes, f.socket = f.resumes+1, socket
		for _, frame := range f.replay[int(seq):] {
			write(socket, frame)
		}
		f.dispatch("RESUMED", nil)
	case op == 6:
		write(socket, object{"op": 9, "d": false})
	default:
		return 4001
	}
	return 0
}
