package protocol

import (
	"iter"
	"slices"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Task is attempts that the leader released together, for one worker to make.
type Task struct {
	ID       webhook.ID    `json:"-"`
	Attempts []TaskAttempt `json:"deliveries"`
	// Term is the leader's when it released them. A task of a past term is void.
	Term int64 `json:"term,omitzero"`
	// Chains has the length of each run of Attempts that must go one after the other. Without it, all go at once.
	Chains []int `json:"chains,omitzero"`
	// Bytes is the size of its large bodies.
	Bytes int `json:"bytes,omitzero"`
}

// TaskAttempt is one of a task's attempts.
type TaskAttempt struct {
	AttemptID
	// Edits is how often its endpoint had been edited when it was released: its version less one, so that
	// most payloads can leave it out. After another edit, the limits may be lower.
	Edits int64 `json:"edits,omitzero"`
}

// AttemptIDs names all of the task's attempts.
func (t Task) AttemptIDs() []AttemptID {
	ids := make([]AttemptID, len(t.Attempts))
	for i, attempt := range t.Attempts {
		ids[i] = attempt.AttemptID
	}
	return ids
}

// EachChain yields the attempts of each chain. The last may be cut short, if Attempts is.
func (t Task) EachChain() iter.Seq[[]TaskAttempt] {
	if t.Chains == nil {
		return slices.Chunk(t.Attempts, 1)
	}
	return func(yield func([]TaskAttempt) bool) {
		rest := t.Attempts
		for _, length := range t.Chains {
			if length = min(length, len(rest)); length == 0 || !yield(rest[:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}
