package store

import "time"

// SeekTestimony returns when the witnesses confirmed the store's one server. It takes a testimony of any
// age from another client, so a test need not hurry to use one.
func (s *Store) SeekTestimony() (asked time.Time, err error) {
	v, err := s.only.current()
	if err != nil {
		return asked, err
	}
	return s.only.seekTestimony(v.Term.ID, time.Time{})
}
