package acquire

import (
	"context"
	"errors"
	"sync"

	"github.com/holdfast/holdfast/internal/fault"
	"github.com/holdfast/holdfast/internal/lease"
	"github.com/holdfast/holdfast/internal/safety"
	"github.com/holdfast/holdfast/internal/script"
	"github.com/holdfast/holdfast/internal/store"
)

var errNoShare = fault.Errorf(fault.ErrLost, "too few servers have it")

// A share is the state of a member.
type share uint8

const (
	lacking   share = iota // It was not granted, or has been lost.
	taking                 // A request is on its way.
	taken                  // It has the server's own fence.
	confirmed              // It has the group's fence.
	released
)

// A member is a group's share of one server, or of one slot. None of its methods blocks. While a take
// is in flight, a renewal or a release is deferred, so that it cannot reach the server first.
type member struct {
	id     script.ID
	server *server
	req    Request
	source *Source // set on a quorum

	mu       sync.Mutex
	share    share
	attempt  *attempt // nil until granted
	doubtful *attempt // a take that failed, and may have left something
	deferred []func()
}

// take does nothing unless the member lacks its share.
func (m *member) take(caller context.Context, done func(error)) {
	if m.isSkipped() {
		done(fault.ErrNoAnswer)
		return
	}
	m.mu.Lock()
	if m.share != lacking {
		m.mu.Unlock()
		return
	}
	m.share = taking
	m.mu.Unlock()

	a := m.server.newAttempt(m.id, m.req)
	m.server.Start(caller, a.request(), func(result *store.Result) {
		err := a.advance(result)
		m.mu.Lock()
		m.share = lacking
		if err == nil {
			m.attempt, m.share = a, taken
		} else if a.state != clean {
			m.doubtful = a // Withdrawing it now could remove a later grant, which has the same ID.
		}
		deferred := m.deferred
		m.deferred = nil
		m.mu.Unlock()
		done(err)
		for _, step := range deferred {
			step()
		}
	})
}

func (m *member) isSkipped() bool { return m.source != nil && m.source.skips(m.server) }

func (m *member) adopt(fence int64) {
	m.attempt, m.share = m.server.adopt(script.Credential{ID: m.id, Fence: fence}, m.req), confirmed
}

func (m *member) renew(fence int64, r lease.Renewal, done func(error)) {
	m.mu.Lock()
	switch m.share {
	case taking:
		m.deferred = append(m.deferred, func() { m.renew(fence, r, done) })
		m.mu.Unlock()
		return
	case lacking, released:
		m.mu.Unlock()
		done(errNoShare)
		return
	case taken:
		took := m.attempt
		m.attempt, m.share = m.server.adopt(script.Credential{ID: m.id, Fence: fence, ServerFence: took.Fence()}, m.req), confirmed
		m.attempt.doubt = took.doubt
	case confirmed:
	}
	a := m.attempt
	m.mu.Unlock()
	if m.isSkipped() {
		done(fault.ErrNoAnswer)
		return
	}
	a.Renew(r, func(err error) {
		if errors.Is(err, fault.ErrLost) {
			m.mu.Lock()
			if m.attempt == a && m.share == confirmed {
				m.share = lacking
			}
			m.mu.Unlock()
		}
		done(err)
	})
}

func (m *member) release(caller context.Context, done func(error)) {
	m.mu.Lock()
	if m.share == taking {
		m.deferred = append(m.deferred, func() { m.release(caller, done) })
		m.mu.Unlock()
		return
	}
	a, doubtful := m.attempt, m.doubtful // A lost attempt too: if it was revoked, it is still there.
	m.share, m.doubtful = released, nil
	m.mu.Unlock()
	withdraw := func(err error) {
		if doubtful != nil {
			m.server.Go(func(context.Context) { abandon(doubtful) })
		}
		done(err)
	}
	if a == nil {
		withdraw(errNoShare)
	} else {
		a.releaseThen(caller, withdraw)
	}
}

// fence returns 0 if the member holds nothing.
func (m *member) fence() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.share != taken && m.share != confirmed {
		return 0
	}
	return m.attempt.Fence()
}

func (m *member) validity() safety.Validity {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.share != confirmed {
		return safety.Validity{}
	}
	return m.attempt.Validity()
}
