package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// Doer answers one page of an op: a [Server] in the service, a [Client] outside it.
type Doer interface {
	Do(ctx context.Context, op string, request schemas.OpRequest) (schemas.OpPage, error)
}

// Client calls the operator API over NATS.
type Client struct {
	Conn  *nats.Conn
	Space names.Space
}

// ErrNoService means that NATS was reached and no chatweir answers there.
var ErrNoService = errors.New("no chatweir answers on this NATS server and namespace")

// Do implements [Doer]. An op that only reads is tried again if the node that got it is silent.
func (c Client) Do(ctx context.Context, op string, request schemas.OpRequest) (page schemas.OpPage, err error) {
	described, known := ops.Find(op)
	if known { // JSON would leave out an empty list of ids, which the service could then not refuse
		if request, err = described.Check(request); err != nil {
			return page, err
		}
	}
	tries, wait := 3, ownerWait+answerWait+2*time.Second
	if described.Changes && !request.DryRun {
		tries, wait = 1, time.Minute
	}
	if op == ops.Erase {
		wait = maintenanceWait
	}
	var answer *nats.Msg
	for range tries {
		try, cancel := context.WithTimeout(ctx, wait)
		answer, err = c.request(try, op, codec.Marshal(&request))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			break
		}
	}
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return page, ErrNoService
	case errors.Is(err, nats.ErrPermissionViolation):
		return page, err
	case err != nil:
		return page, fmt.Errorf("%s: %w", op, errors.Join(err, c.Conn.LastError()))
	case answer.Header.Get(micro.ErrorCodeHeader) == codeUsage:
		return page, step.UsageError(answer.Header.Get(micro.ErrorHeader))
	case answer.Header.Get(micro.ErrorCodeHeader) != "":
		return page, errors.New(answer.Header.Get(micro.ErrorHeader))
	}
	if codec.Unmarshal(answer.Data, &page) != nil {
		return page, fmt.Errorf("%s: the answer is unreadable", op)
	}
	return page, nil
}

// request puts an op to a node that has just shown that it is there, or failing that to any.
func (c Client) request(ctx context.Context, op string, body []byte) (*nats.Msg, error) {
	if node, err := c.who(ctx, anyNode); err == nil {
		answer, err := c.Conn.RequestWithContext(ctx, via(c.Space, node, "op."+op), body)
		if !errors.Is(err, nats.ErrNoResponders) {
			return answer, err
		}
	} else if refusal := c.Conn.LastError(); errors.Is(refusal, nats.ErrPermissionViolation) && strings.Contains(refusal.Error(), c.Space.Subject("ops", "")) {
		return nil, refusal
	}
	return c.Conn.RequestWithContext(ctx, c.Space.Subject("ops", op), body)
}

// Ask puts an internal op to one stage of a partition, or to the [Whole] of it.
func (c Client) Ask(ctx context.Context, partition int, stage record.Stage, call step.Call) (step.Page, error) {
	return untilOwned(ctx, ownerWait, call, func() (step.Page, error) {
		return c.askOwner(ctx, new(lastHeard), partition, stage, call)
	})
}

// UnreachableError lists the partitions whose rows are missing from an answer.
type UnreachableError []int

func (e UnreachableError) Error() string {
	return fmt.Sprintf("the answer is incomplete: no node answered for partitions %v; see `chatweir status`", []int(e))
}

// Rows visits an op's rows through all its pages. If partitions were
// unreachable, it ends with an [UnreachableError] after the rows of the others.
func Rows[Row any](ctx context.Context, api Doer, op string, request schemas.OpRequest) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		var missing UnreachableError
		for more := true; more; more = request.Cursor != "" {
			page, err := api.Do(ctx, op, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, data := range page.Rows {
				if row, err := step.Parse[Row](data); !yield(row, err) || err != nil {
					return
				}
			}
			missing, request.Cursor = append(missing, page.Unreachable...), page.Next
		}
		if len(missing) > 0 {
			slices.Sort(missing)
			yield(nil, slices.Compact(missing))
		}
	}
}

// All returns all of an op's rows, and those that it could get if there is an error.
func All[Row any](ctx context.Context, api Doer, op string, request schemas.OpRequest) (rows []Row, _ error) {
	for row, err := range Rows[Row](ctx, api, op, request) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, *row)
	}
	return rows, nil
}

// AwaitDeliveries returns an event's deliveries once they have all ended. The outbox reads the same log as finalize, at its
// own pace. After five seconds, as when a rate or a pause holds one back, it returns them as they stand.
func AwaitDeliveries(ctx context.Context, api Doer, ids []string) (rows []schemas.Delivery, err error) {
	underWay := func(d schemas.Delivery) bool { return !d.Status.Ended() }
	for began := time.Now(); (len(rows) < len(ids) || slices.ContainsFunc(rows, underWay)) && time.Since(began) < 5*time.Second; {
		if err := web.Sleep(ctx, 2*time.Millisecond+time.Since(began)/4); err != nil {
			return nil, err
		}
		if rows, err = All[schemas.Delivery](ctx, api, ops.OutboxList, schemas.OpRequest{IDs: ids}); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Partitions returns how many partitions the store has.
func (c Client) Partitions(ctx context.Context) (int, error) {
	js, err := jetstream.New(c.Conn)
	if err != nil {
		return 0, err
	}
	raw, err := js.Stream(ctx, c.Space.RawStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, ErrNoService
	} else if err != nil {
		return 0, err
	}
	partitions, err := strconv.Atoi(raw.CachedInfo().Config.Metadata[names.MetaPartitions])
	if err != nil || partitions < 1 {
		return 0, ErrNoService
	}
	return partitions, nil
}

// Prepare commits a prepared event to ingest's log, under ref.
func (c Client) Prepare(ctx context.Context, ref string, prepared *ops.Prepared) error {
	partitions, err := c.Partitions(ctx)
	if err != nil {
		return err
	}
	call := step.Call{Op: ops.Prepare, Body: codec.Marshal(prepared)}
	call.Ref, call.Channel, call.Account = ref, prepared.Context.Channel, prepared.Context.Account
	_, err = c.Ask(ctx, names.Partition(call.Channel, call.Account, partitions), record.Ingest, call)
	return err
}
