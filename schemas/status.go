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
	FailedEvents    int `json:"failed_events"`
	PendingPairings int `json:"pending_pairings"`
	// NeedsHuman counts the sessions that wait for a person, and WaitingSince is when the oldest of them began to.
	NeedsHuman   int       `json:"needs_human"`
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	// Unread counts the sessions with messages that no person has read.
	Unread int        `json:"unread"`
	Disk   DiskStatus `json:"disk"`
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

// DiskStatus compares the store with its budget, in bytes.
type DiskStatus struct {
	Budget    int64 `json:"budget"`
	Raw       int64 `json:"raw"`
	Logs      int64 `json:"logs"`
	Snapshots int64 `json:"snapshots"`
	State     int64 `json:"state"`
	// Media is what the partition's Files take, and MediaBudget what they may.
	Media       int64 `json:"media"`
	MediaBudget int64 `json:"media_budget"`
	Files       int   `json:"files"`
	// KeptSince, if set, is the time before which settled deliveries, traces and idle sessions have given way for lack of room.
	KeptSince time.Time `json:"kept_since,omitzero"`
	// MediaKeptSince is the same for files.
	MediaKeptSince time.Time `json:"media_kept_since,omitzero"`
	// IntakePaused is true while ingest waits for room.
	IntakePaused bool `json:"intake_paused,omitempty"`
}
