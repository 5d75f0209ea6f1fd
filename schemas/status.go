package schemas

import "time"

// Status is the health of one partition, as its owner sees it.
type Status struct {
	Partition int `json:"partition"`
	// Owner is the node that holds the partition.
	Owner    string          `json:"owner"`
	Version  string          `json:"version"`
	Since    time.Time       `json:"since"`
	Stages   []StageStatus   `json:"stages"`
	Agents   []AgentStatus   `json:"agents"`
	Accounts []AccountStatus `json:"accounts"`
	// FailedEvents counts quarantined events and failed runs.
	FailedEvents    int        `json:"failed_events"`
	PendingPairings int        `json:"pending_pairings"`
	Disk            DiskStatus `json:"disk"`
}

// StageStatus is how far a stage has come.
type StageStatus struct {
	Stage string `json:"stage"`
	// Lag is how many messages of the log before it are unread.
	Lag uint64 `json:"lag"`
	// Sequence is that of its own last frame.
	Sequence uint64 `json:"sequence"`
	// Records counts what it has written since this owner took over.
	Records uint64 `json:"records"`
}

// AgentStatus is the state of one agent's queue.
type AgentStatus struct {
	Agent   string `json:"agent"`
	Running int    `json:"running"`
	// Waiting counts the runs that have not started.
	Waiting int `json:"waiting"`
	// Absent is true while work waits because the agent doesn't answer.
	Absent bool `json:"absent,omitempty"`
}

// AccountStatus is the state of one account's outbox.
type AccountStatus struct {
	Channel string `json:"channel"`
	Account string `json:"account"`
	// Deliveries counts by status those that are under way or need a person.
	Deliveries map[DeliveryStatus]int `json:"deliveries"`
	// Oldest is when the longest-waiting delivery became due.
	Oldest time.Time `json:"oldest,omitzero"`
	// Absent is true while work waits because the connector doesn't answer.
	Absent bool `json:"absent,omitempty"`
	// Paused is true after outbox.pause, or a restore.
	Paused bool `json:"paused,omitempty"`
	// WaitingCode is the code of an answer that made the whole account wait, such as a revoked token.
	WaitingCode string `json:"waiting_code,omitempty"`
	// ReceiveError is why the connector's poller, socket or listener stopped, until it has run again for some seconds.
	ReceiveError string `json:"receive_error,omitempty"`
	// Denied lists the destinations that outbox.deny closed.
	Denied []string `json:"denied,omitempty"`
}

// DiskStatus compares the store with its budget, in bytes.
type DiskStatus struct {
	Budget    int64 `json:"budget"`
	Raw       int64 `json:"raw"`
	Logs      int64 `json:"logs"`
	Snapshots int64 `json:"snapshots"`
	State     int64 `json:"state"`
	// IntakePaused is true while ingest waits for room.
	IntakePaused bool `json:"intake_paused,omitempty"`
}

// Finding is the result of one of doctor's checks.
type Finding struct {
	Check string `json:"check"`
	// Level is ok, unverified, warning or error.
	Level   string `json:"level"`
	Message string `json:"message"`
	// Fix says what to do about it.
	Fix string `json:"fix,omitempty"`
}
