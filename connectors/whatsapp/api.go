package whatsapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// call makes a JSON request of the Graph API, and reads its answer into result.
func (a *adapter) call(ctx context.Context, method, path string, body, result any) error {
	req, err := web.NewJSON(ctx, method, a.BaseURL+"/"+path, body)
	if err != nil {
		return err
	}
	return a.do(req, result)
}

func (a *adapter) do(req *http.Request, result any) error {
	req.Header.Set("Authorization", "Bearer "+a.Token)
	response, err := web.Do(a.HTTP, req, a.Token)
	if err != nil {
		return err
	}
	var answer struct {
		Error *graphError `json:"error"`
	}
	readable := web.Unmarshal(response.Body, &answer) == nil
	switch {
	case readable && answer.Error != nil && answer.Error.Code != nil:
		return web.Redact(answer.Error.classify(response), a.Token)
	case !response.OK():
		return web.FromProxy(web.Classify(response, fmt.Errorf("the answer %d is not from the Graph API", response.Status)))
	case !readable || web.Unmarshal(response.Body, result) != nil:
		return web.Classify(response, errors.New("the Graph API's answer is unreadable"))
	}
	return nil
}

// graphError is an error in an answer, or in the status of a message that failed.
type graphError struct {
	Code    *int   `json:"code"`
	Title   string `json:"title"`
	Message string `json:"message"`
	Data    struct {
		Details string `json:"details"`
	} `json:"error_data"`
}

const (
	codeWindowClosed = 131047
	// Meta lets about one message in six seconds through to one person.
	codePairRate, pairRateWait     = 131056, 6 * time.Second
	codeThroughput, throughputWait = 130429, time.Second
)

// The classes of Meta's error codes. The HTTP status says little: most of them come with 400.
var (
	// These stop every send: throttling of the app, maintenance, the token, its rights, restrictions, payment, registration.
	accountCodes = []int{4, 80007, 131057, 0, 190, 3, 10, 131005, 368, 130497, 131031, 131048, 131042, 131037, 131045, 133010}
	// These are about one message or its recipient.
	refusalCodes = []int{
		100, 130472, 131008, 131009, 131021, 131026, 131030, 131049, 131050, 131051, 131052, 131053, 131062, 131063, 131064, 137000,
	}
	// After these Meta itself doesn't know what happened.
	doubtfulCodes = []int{1, 2, 131000, 131016, 135000}
)

func (e *graphError) Error() string {
	if *e.Code == codeWindowClosed {
		return fmt.Sprintf("%v (%d)", errWindowClosed, *e.Code)
	}
	return fmt.Sprintf("%s (%d)", cmp.Or(e.Data.Details, e.Message, e.Title, "WhatsApp gave no cause"), *e.Code)
}

func (e *graphError) classify(response *web.Response) *channel.SendError {
	number, code, wait := *e.Code, strconv.Itoa(*e.Code), web.RetryAfter(response.Header)
	isPermission, isTemplate := number >= 200 && number <= 299, number >= 132000 && number <= 132069
	switch {
	case number == codeWindowClosed:
		return channel.Rejected(schemas.CodeWindowClosed, e)
	case number == codePairRate:
		return channel.RateLimited(cmp.Or(wait, pairRateWait), e)
	case number == codeThroughput:
		return channel.RateLimited(cmp.Or(wait, throughputWait), e)
	case isPermission || slices.Contains(accountCodes, number):
		down := channel.AccountDown(code, e)
		down.RetryAfter = wait
		return down
	case isTemplate || slices.Contains(refusalCodes, number):
		return channel.Rejected(code, e)
	case slices.Contains(doubtfulCodes, number):
		return channel.Unknown(code, e)
	}
	failure := web.Classify(response, e)
	failure.Code = code
	return failure
}
