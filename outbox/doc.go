// Package outbox is the machine that makes replies visible. It gives every
// payload a row, a place in its lane and one recorded end, and it commits each
// attempt before the connector is called, so that a crash can leave a send
// unknown but never lost or silently doubled.
//
// # States
//
// A delivery is under way while it is queued, held, sending or retrying. The
// other statuses are ends. Sent, suppressed and cancelled rows are settled, and
// are forgotten in time. Failed, partly failed and unknown rows wait for a person.
//
//	from               when                                          to
//	(new)              admission agrees                              queued
//	queued             a hook holds it, or its account is removed    held
//	held               it is approved, or its account is back        queued
//	queued             it is empty, or a hook cancels it             suppressed
//	queued, retrying   an attempt is committed                       sending
//	sending            a part is accepted, and more follow           sending
//	sending            the last part is accepted                     sent
//	sending            nothing was posted, or the answer was lost    retrying
//	sending            it is refused for good, or out of retries     failed, partial_failed
//	sending, retrying  it is in doubt, and no call can settle that   unknown
//	under way          it expires, is denied, or breaks a step       failed, partial_failed, unknown
//	under way          it is cancelled, erased or taken over         cancelled, unknown
//	unknown            an operator or the platform says what it was  sent, failed, queued
//	failed, unknown    it is replayed                                queued
//	sent               the platform reports a failure                sent, but listed as failed
//
// # The way of one delivery
//
// A reply (accept.go) or a send request (send.go) makes the row, which joins the
// lane of its destination (lane.go). At the front of its lane it passes the hooks
// (hooks.go) and is cut into parts (parts.go). Each part is one or more attempts
// (attempt.go), and each answer decides the next step (outcome.go, unknown.go),
// until the delivery ends (end.go). While an account is away its lanes wait (account.go).
package outbox
