package safety

import (
	"cmp"
	"time"
)

// ScanTimeout is how long the client that scans for unpinned keys may be silent before another takes over.
const ScanTimeout = 3 * time.Second

// Unpinned is the progress of the scan that pins what was stored before the term had pins. One client
// scans at a time. It is zero if there is nothing to pin.
type Unpinned struct {
	Cursor   string `json:"cursor"`
	Scanner  string `json:"scanner,omitempty"`
	Reported Time   `json:"reported,omitempty"`
}

// Vacant reports whether the scan needs a client.
func (u *Unpinned) Vacant(now Time) bool {
	return u.Cursor != "" && now.Sub(u.Reported).Abs() > ScanTimeout
}

// Report records the cursor that a scanner has reached. A new scanner has none, and gets the job if that is vacant.
func (u *Unpinned) Report(scanner, cursor string, now Time) {
	switch {
	case u.Scanner == scanner && cursor == "0":
		*u = Unpinned{}
	case u.Scanner == scanner, u.Vacant(now):
		*u = Unpinned{cmp.Or(cursor, u.Cursor), scanner, now}
	}
}
