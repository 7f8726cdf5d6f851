package script

import (
	"strconv"
	"strings"
	"time"
)

// A Kind says how a request shares its name with others.
type Kind byte

// The kinds, as they are stored. Foreign describes another library's string, and is never stored.
const (
	Mutex     Kind = 'm'
	Reader    Kind = 'r'
	Semaphore Kind = 's'
	Foreign   Kind = 'f'
)

// MaxTurns is the number of fences that a mutex gets when it is granted from the queue.
const MaxTurns = 16

// A Spec says what is asked for, and by whom.
type Spec struct {
	Kind    Kind
	Permits int
	Limit   int // 0 for none
	TTL     time.Duration
	PID     int
	Host    string
	Label   string
}

// MaxPatience is the longest that dead waiters can delay the rest of a queue.
const MaxPatience = 2 * time.Second

// Patience is how long a waiter keeps its place without checking in.
func (t *Spec) Patience() time.Duration { return min(max(t.TTL, time.Second), MaxPatience) }

// ticket encodes a request as it is sent and stored:
//
//	<id> <kind> <permits> <limit> <ttl> <patience> <turns> <pid> <host> <label>
func (t *Spec) ticket(id ID, wait bool) string {
	patience, turns := int64(0), int64(1)
	if wait {
		patience = t.Patience().Milliseconds()
		if t.Kind == Mutex {
			turns = MaxTurns
		}
	}
	text := append(make([]byte, 0, 128), id...)
	text = append(text, ' ', byte(t.Kind), ' ')
	for _, n := range [...]int64{int64(t.Permits), int64(t.Limit), t.TTL.Milliseconds(), patience, turns} {
		text = append(strconv.AppendInt(text, n, 10), ' ')
	}
	return string(t.appendWho(text))
}

// appendWho adds "<pid> <host> <label>".
func (t *Spec) appendWho(text []byte) []byte {
	text = append(strconv.AppendInt(text, int64(t.PID), 10), ' ')
	text = append(text, strings.ReplaceAll(t.Host, " ", "-")...)
	return append(append(text, ' '), t.Label...)
}

func parseTicket(text string) (ID, Spec, bool) {
	f := fields{rest: text}
	id := ID(f.word())
	spec := Spec{Kind: f.kind(), Permits: int(f.number()), Limit: int(f.number()), TTL: f.millis()}
	_, _ = f.number(), f.number() // Patience and turns concern only the script.
	spec.PID, spec.Host, spec.Label = int(f.number()), f.word(), f.rest
	return id, spec, !f.bad && id.Valid()
}

// A Credential matches the grant that has its ID and no higher fence than it knows of.
type Credential struct {
	ID    ID
	Fence int64
	// ServerFence is the fence that this server gave, if the grant has since taken a lower one.
	ServerFence int64
}

// AnyFence makes a credential match whatever was granted to its ID.
const AnyFence = 1<<53 - 1

// isPlain reports whether a credential has the fixed length that the short path needs.
func (c Credential) isPlain() bool { return len(c.ID) == idLen && c.ServerFence <= c.Fence }

func (c Credential) text() string { return string(c.append(make([]byte, 0, 64))) }

// append encodes a credential. It begins as the state, fence and ID stand in the record of a holder that
// has no waiters, so the short path needs only one comparison.
func (c Credential) append(text []byte) []byte {
	text = appendDigits(append(text, "h "...), c.Fence, fenceLen)
	text = append(append(text, ' '), c.ID...)
	if c.ServerFence > c.Fence {
		text = appendDigits(text, c.ServerFence, fenceLen)
	}
	return text
}

// appendDigits adds a number of up to 16 digits, with leading zeros.
func appendDigits(text []byte, n int64, width int) []byte {
	start := len(text)
	text = strconv.AppendInt(text, 1e16+n, 10)
	return append(text[:start], text[len(text)-width:]...)
}
