// Package admin is the operator API: a NATS micro service that any node
// answers, by asking the owners of the partitions that an op concerns.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// Options is what a [Server] needs of its node.
type Options struct {
	Conn       *nats.Conn
	Space      names.Space
	Partitions int
	Node       string
	// Units tell which stages answer which ops. Their machines are not used.
	Units []step.Unit
	// Config returns the config that is in force.
	Config func() *config.Config
	// Files stores the files that send requests carry.
	Files channel.FileStore
	// Reload reads this node's config again.
	Reload func() error
	// ForgetState removes this node's copy of a partition's state, unless it runs the partition.
	ForgetState func(partition int) error
	// Nodes names the live nodes.
	Nodes func(context.Context) ([]string, error)
	// Doctor checks the service. It may call the server.
	Doctor func(context.Context, *Server) []schemas.Finding
	Logger *slog.Logger
}

// Server is one node's part of the operator API.
type Server struct {
	Options
	service       micro.Service
	subscriptions []*nats.Subscription

	ctx      context.Context
	cancel   context.CancelFunc
	closing  chan struct{}
	handlers sync.WaitGroup
	// owners has an entry for each partition.
	owners []lastHeard
	// Each bounds one kind of request under way.
	opSlots, partitionSlots, sendSlots, waitSlots chan struct{}

	mu     sync.RWMutex
	owned  map[int]*owned
	closed bool
}

// apiVersion is that of the operator API, in the form that micro asks for.
const apiVersion = "1.0.0"

// Error codes of the operator API, as in HTTP.
const (
	codeUsage  = "400"
	codeFailed = "500"
)

// Start serves the operator API and send requests.
func Start(options Options) (_ *Server, err error) {
	s := &Server{
		Options: options, owned: map[int]*owned{}, owners: make([]lastHeard, options.Partitions), closing: make(chan struct{}),
		opSlots: make(chan struct{}, 256), partitionSlots: make(chan struct{}, 4096),
		sendSlots: make(chan struct{}, 2048), waitSlots: make(chan struct{}, 16384),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			s.Close(0)
		}
	}()
	s.service, err = micro.AddService(s.Conn, micro.Config{
		Name: string(s.Space), Version: apiVersion, Description: "chatweir's operator API",
		QueueGroup: names.QueueGroup, Metadata: map[string]string{"node": s.Node},
	})
	if err != nil {
		return nil, err
	}
	for _, op := range ops.All {
		handler := micro.HandlerFunc(func(request micro.Request) { s.serveOp(s.Space.Subject("ops", ""), request) })
		err := s.service.AddEndpoint(strings.ReplaceAll(op.Name, ".", "_"), handler,
			micro.WithEndpointSubject(s.Space.Subject("ops", op.Name)), micro.WithEndpointMetadata(map[string]string{"summary": op.Summary}))
		if err != nil {
			return nil, err
		}
	}
	direct := via(s.Space, s.Node, "op.")
	handler := micro.HandlerFunc(func(request micro.Request) { s.serveOp(direct, request) })
	err = s.service.AddEndpoint("via", handler,
		micro.WithEndpointSubject(direct+">"), micro.WithEndpointMetadata(map[string]string{"summary": "Any op, put to this node."}))
	keep := func(subscription *nats.Subscription, failure error) {
		if err = errors.Join(err, failure); failure == nil {
			s.subscriptions = append(s.subscriptions, subscription)
		}
	}
	keep(s.Conn.QueueSubscribe(s.Space.Subject("send", "*", "*"), names.QueueGroup, s.serveSend))
	keep(s.Conn.QueueSubscribe(s.Space.Subject("upload", "*", "*"), names.QueueGroup, s.serveUpload))
	keep(s.Conn.Subscribe(s.nodeSubject("*"), s.serveNode))
	keep(s.Conn.Subscribe(via(s.Space, s.Node, "partition"), s.servePartition))
	keep(s.answerWho(anyNode, func() bool { return true }))
	return s, errors.Join(err, s.Conn.Flush())
}

// Close stops taking requests. Those that NATS has already sent here get up to grace, and are then ended.
func (s *Server) Close(grace time.Duration) {
	deadline := time.Now().Add(grace)
	close(s.closing)
	if s.service != nil {
		_ = s.service.Stop() // it drains too; without a connection there is nothing to drain
	}
	for _, subscription := range s.subscriptions {
		_ = subscription.Drain()
	}
	taken := make(chan struct{})
	if s.Conn.FlushTimeout(time.Second) == nil && s.Conn.Barrier(func() { close(taken) }) == nil {
		select {
		case <-taken:
		case <-time.After(time.Second):
		}
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	within(time.Until(deadline), s.handlers.Wait)
	s.cancel()
	s.handlers.Wait()
}

// handle runs fn on a goroutine of its own once a slot is free. Until then requests wait in the subscription, which is bounded too.
func (s *Server) handle(slots chan struct{}, fn func(release func())) {
	select {
	case <-s.ctx.Done():
		return
	case slots <- struct{}{}:
	}
	release := sync.OnceFunc(func() { <-slots })
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.closed {
		s.handlers.Go(func() {
			defer release()
			fn(release)
		})
	}
}

// asked reports whether a message is a request made on a subject. NATS lets any
// client choose where its answers go, so one that may not publish on an
// operator's subject could still have an acknowledgement or a stored message land there.
func (s *Server) asked(subject, want, reply string) bool {
	return subject == want && s.mayAnswer(reply)
}

// mayAnswer is false for a reply subject that is missing, or that is NATS's or chatweir's own.
func (s *Server) mayAnswer(reply string) bool {
	return reply != "" && !strings.HasPrefix(reply, "$") && !strings.HasPrefix(reply, string(s.Space)+".")
}

// serveOp answers the op whose name follows prefix in the request's subject.
func (s *Server) serveOp(prefix string, request micro.Request) {
	op := strings.TrimPrefix(request.Subject(), prefix)
	if !s.asked(request.Subject(), prefix+op, request.Reply()) {
		return
	}
	// The answer doesn't go through request, whose outcome micro reads, with no lock, as soon as this returns.
	s.handle(s.opSlots, func(func()) {
		page, err := s.answerOp(op, request.Data())
		if err == nil {
			err = s.Conn.Publish(request.Reply(), codec.Marshal(&page))
		}
		if err == nil {
			return
		}
		code := codeFailed
		if _, usage := errors.AsType[step.UsageError](err); usage {
			code = codeUsage
		}
		header := nats.Header{micro.ErrorCodeHeader: {code}, micro.ErrorHeader: {oneLine(err)}}
		_ = s.Conn.PublishMsg(&nats.Msg{Subject: request.Reply(), Header: header}) // the caller times out instead
	})
}

// oneLine makes an error fit a header.
func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }

// answerOp answers an op whose request is still JSON.
func (s *Server) answerOp(name string, data []byte) (schemas.OpPage, error) {
	op, err := findOp(name)
	if err != nil {
		return schemas.OpPage{}, err
	}
	request, err := op.Decode(data)
	if err != nil {
		return schemas.OpPage{}, err
	}
	return s.Do(s.ctx, name, request)
}

func findOp(name string) (ops.Op, error) {
	op, ok := ops.Find(name)
	if !ok {
		return op, step.UsageError(fmt.Sprintf("there is no op %q", name))
	}
	return op, nil
}

// Do answers one page of an operator's op, for the whole service. A wrong request is a [step.UsageError].
func (s *Server) Do(ctx context.Context, name string, request schemas.OpRequest) (schemas.OpPage, error) {
	op, err := findOp(name)
	if err != nil {
		return schemas.OpPage{}, err
	}
	if request, err = op.Check(request); err != nil {
		return schemas.OpPage{}, err
	}
	switch name {
	case ops.Doctor:
		return pageOf(s.Doctor(ctx, s)), nil
	case ops.Reload:
		return s.askNodes(ctx, ops.Reload, "")
	case ops.Erase:
		return s.erase(ctx, request)
	case ops.SessionsReply:
		return s.reply(ctx, request)
	case ops.OutboxPause, ops.OutboxResume, ops.OutboxDeny, ops.OutboxAllow:
		if err := s.checkAccount(ctx, request.Channel, request.Account); err != nil {
			return schemas.OpPage{}, err
		}
	}
	page, err := s.fanOut(ctx, step.Call{Op: name, OpRequest: request})
	switch name {
	case ops.ReplayList:
		page.Rows = mergeShares(page.Rows, func(job *schemas.ReplayJob) string { return job.ID }, addJobShare)
	case ops.ActionsList:
		page.Rows = mergeShares(page.Rows, func(action *schemas.OperatorAction) string { return action.ID }, ops.AddShare)
	}
	return page, err
}

func pageOf[T any](rows []T) schemas.OpPage {
	page := schemas.OpPage{Rows: make([]json.RawMessage, len(rows))}
	for i := range rows {
		page.Rows[i] = codec.Marshal(&rows[i])
	}
	return page
}
