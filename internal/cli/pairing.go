package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

type pairingCmd struct {
	List    pairingListCmd    `cmd:"" help:"List the requests of strangers, or the approvals."`
	Approve pairingApproveCmd `cmd:"" help:"Admit the senders who were given these codes."`
	Revoke  pairingRevokeCmd  `cmd:"" help:"Withdraw a sender's approval, or turn down a request."`
}

type pairingFilter struct {
	accountFilter
	Sender string `group:"Filters" placeholder:"ID" help:"Only this sender."`
}

func (f pairingFilter) request(codes []string) schemas.OpRequest {
	request := schemas.OpRequest{Filter: f.filter()}
	request.Sender = f.Sender
	for _, code := range codes {
		request.IDs = append(request.IDs, strings.ToUpper(strings.TrimSpace(code)))
	}
	return request
}

type pairingListCmd struct {
	Status word `group:"Filters" of:"pending,approved" default:"pending" placeholder:"STATUS" help:"Which to list: pending (the default) or approved."`
	pairingFilter
	timeFilter
}

func (c *pairingListCmd) Run(ctx context.Context, a *app) error {
	request := c.request(nil)
	request.Filter = c.within(request.Filter)
	request.Status = []string{string(c.Status)}
	return view[schemas.Pairing]{
		none: fmt.Sprintf("No %s pairing matches.", c.Status),
		columns: []screen.Column{
			{Title: "CODE"}, {Title: "STATUS", Word: true}, {Title: "ACCOUNT"}, {Title: "SENDER"}, {Title: "NAME", Max: 40}, {Title: "SINCE"},
		},
		cells: func(p *schemas.Pairing) []string {
			return []string{p.Code, p.Status, address(p.Channel, p.Account), p.SenderID, p.SenderName, clock(p.CreatedAt)}
		},
	}.list(ctx, a, ops.PairingList, request)
}

// somePairings selects pairings for a change.
type somePairings struct {
	Codes []string `arg:"" optional:"" name:"code" help:"Pairing codes, in any letter case. With none, --sender names the person."`
	pairingFilter
	dryRunFlag
}

func (s somePairings) change(ctx context.Context, a *app, op, verb, done string) error {
	if len(s.Codes) == 0 && s.Sender == "" {
		return usagef("name a code, or the person with --sender; `chatweir pairing list` shows both")
	}
	request := s.request(s.Codes)
	request.DryRun = s.DryRun
	made, err := change{op: op, verb: verb, done: done, kind: pairingRows, request: request}.apply(ctx, a)
	if err == nil && made == (tally{}) {
		return unanswered{"of the sender " + s.Sender: true}.err(pairingRows)
	}
	return err
}

type pairingApproveCmd struct{ somePairings }

func (c *pairingApproveCmd) Run(ctx context.Context, a *app) error {
	return c.change(ctx, a, ops.PairingApprove, "approve", "Approved")
}

type pairingRevokeCmd struct{ somePairings }

func (c *pairingRevokeCmd) Run(ctx context.Context, a *app) error {
	return c.change(ctx, a, ops.PairingRevoke, "revoke", "Revoked")
}
