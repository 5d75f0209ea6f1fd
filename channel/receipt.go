package channel

import (
	"cmp"
	"strings"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// NewReceipt builds the receipt of one delivery from the results of its parts,
// in order. threadID and replyToID are what the delivery asked for.
//
// Each message id gives a part, and a result with none gives one part that is
// local only. Suppressed results are left out. A thread that the platform
// reports beats the requested one; if parts disagree, the receipt has none.
func NewReceipt(results []Result, threadID, replyToID string, sentAt time.Time) schemas.Receipt {
	parts := make([]schemas.ReceiptPart, 0, len(results))
	for i := range results {
		result := &results[i]
		if result.Suppressed {
			continue
		}
		part := schemas.ReceiptPart{
			Index:     i,
			Kind:      cmp.Or(result.Kind, "unknown"),
			ThreadID:  cmp.Or(strings.TrimSpace(result.ThreadID), threadID),
			ReplyToID: replyToID,
		}
		before := len(parts)
		for _, id := range result.MessageIDs {
			part.PlatformMessageID = strings.TrimSpace(id)
			if part.PlatformMessageID != "" {
				parts = append(parts, part)
			}
		}
		if len(parts) == before {
			parts = append(parts, part)
		}
	}
	return receiptOf(parts, threadID, replyToID, sentAt)
}

// MergeReceipts flattens the receipts of several deliveries into that of their
// batch. A part's index becomes the position of its receipt. The merged receipt
// has the first anchor and the latest time.
func MergeReceipts(receipts ...schemas.Receipt) schemas.Receipt {
	var (
		parts               = make([]schemas.ReceiptPart, 0, len(receipts))
		threadID, replyToID string
		sentAt              time.Time
	)
	for i, receipt := range receipts {
		nested := receipt.Parts
		if len(nested) == 0 { // one that was written by hand may have only ids
			nested = NewReceipt([]Result{{MessageIDs: receipt.PlatformMessageIDs, Suppressed: len(receipt.PlatformMessageIDs) == 0}}, "", receipt.ReplyToID, sentAt).Parts
		}
		for _, part := range nested {
			part.Index, part.ThreadID = i, cmp.Or(part.ThreadID, receipt.ThreadID)
			parts = append(parts, part)
		}
		threadID, replyToID = cmp.Or(threadID, receipt.ThreadID), cmp.Or(replyToID, receipt.ReplyToID)
		if receipt.SentAt.After(sentAt) {
			sentAt = receipt.SentAt
		}
	}
	return receiptOf(parts, threadID, replyToID, sentAt)
}

// receiptOf sums parts up. threadID stands only if no part has a thread.
func receiptOf(parts []schemas.ReceiptPart, threadID, replyToID string, sentAt time.Time) schemas.Receipt {
	var (
		ids      = make([]string, 0, len(parts))
		seen     = map[string]bool{}
		thread   string
		disagree bool
	)
	for i := range parts {
		part := &parts[i]
		thread = cmp.Or(thread, part.ThreadID)
		disagree = disagree || part.ThreadID != "" && part.ThreadID != thread
		if id := part.PlatformMessageID; id != "" && !seen[id] {
			seen[id] = true
			ids = append(ids, id)
		}
	}
	receipt := schemas.Receipt{PlatformMessageIDs: ids, Parts: parts, ReplyToID: replyToID, SentAt: sentAt.UTC()}
	if !disagree {
		receipt.ThreadID = cmp.Or(thread, threadID)
	}
	if len(ids) > 0 {
		receipt.PrimaryPlatformMessageID = ids[0]
	}
	return receipt
}
