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
func (ids *IDs) Next() ID {
	var id [idLen]byte
	copy(id[:], ids.client)
	for i, n := idLen-1, ids.last.Add(1); i >= clientLen; i, n = i-1, n/32 {
		id[i] = alphabet[n%32]
	}
	return ID(id[:])
}

// SlotReceipt returns a receipt for a Cluster slot's counter. There are many of those, so each
// keeps 32 receipts rather than 1,024.
func (ids *IDs) SlotReceipt() ID { return ids.Next() + "." }

// Channel returns the channel on which this client is told of grants.
func (ids *IDs) Channel() string { return "holdfast:" + ids.client }
