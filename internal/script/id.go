package script

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"strings"
	"sync/atomic"
)

// An ID names one request for a lock, and the grant that comes of it. It is never used again once
// that has been given up. Its first part names the client, and with it the client's channel.
type ID string

const alphabet = "234567ABCDEFGHIJKLMNOPQRSTUVWXYZ" // in byte order, so later IDs sort later

// Valid reports whether an ID from outside is well formed.
func (id ID) Valid() bool {
	return len(id) == idLen && strings.Trim(string(id), alphabet) == ""
}

// IDs issues the IDs of one client.
type IDs struct {
	client string
	last   atomic.Uint64
}

// NewIDs returns the IDs of a new client.
func NewIDs() *IDs {
	ids := &IDs{client: rand.Text()[:clientLen]}
	// An ID's last letters choose the field for a receipt, and clients should not move in step.
	ids.last.Store(mathrand.Uint64N(1024))
	return ids
}

// Next returns a new ID.
func (ids *IDs) Next() ID { return ID(ids.appendNext(make([]byte, 0, idLen))) }

func (ids *IDs) appendNext(text []byte) []byte {
	text = append(text, ids.client...)
	for shift, n := 5*(idLen-clientLen-1), ids.last.Add(1); shift >= 0; shift -= 5 {
		text = append(text, alphabet[n>>shift%32])
	}
	return text
}

// appendReceipt adds an ID for a batch. A counter has a field for each ending of two characters, so it
// keeps 1,024 receipts. There are many counters of Cluster slots, so each of those keeps only 32.
func (ids *IDs) appendReceipt(text []byte, ofSlot bool) []byte {
	start := len(text)
	text = ids.appendNext(text)
	if ofSlot {
		text = append(append(text[:start], text[start+1:]...), '.')
	}
	return text
}

// Channel returns the channel on which this client is told of grants.
func (ids *IDs) Channel() string { return "holdfast:" + ids.client }
