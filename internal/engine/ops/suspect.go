package ops

// Suspect tells the outbox that the receiver of the call's account has just failed. Its platform may
// well be down, so the outbox probes it before the next send, and risks no reply on finding that out.
const Suspect = "outbox.suspect"
