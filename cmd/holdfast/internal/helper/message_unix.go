//go:build unix

package helper

import "io"

// A message passes between holdfast and a helper. Its fields are taken in the order in which they were put.
type message []byte

const numberSize = 8

// send writes the message after its length. It fails only if the other side has ended.
func (m message) send(to io.Writer) {
	var framed message
	framed.putString(string(m))
	_, _ = to.Write(framed)
}

// receive reports false if the other side ends before it has sent a whole message.
func receive(from io.Reader) (message, bool) {
	size := make(message, numberSize)
	if _, err := io.ReadFull(from, size); err != nil {
		return nil, false
	}
	m := make(message, size.takeNumber())
	_, err := io.ReadFull(from, m)
	return m, err == nil
}

func (m *message) putNumber(n int64) {
	for i := range numberSize {
		*m = append(*m, byte(n>>(8*i))) //nolint:gosec // one byte is wanted
	}
}

func (m *message) takeNumber() (n int64) {
	for i, b := range m.take(numberSize) {
		n |= int64(b) << (8 * i)
	}
	return n
}

func (m *message) putString(s string) {
	m.putNumber(int64(len(s)))
	*m = append(*m, s...)
}

func (m *message) takeString() string { return string(m.take(m.takeNumber())) }

func (m *message) putStrings(list []string) {
	m.putNumber(int64(len(list)))
	for _, s := range list {
		m.putString(s)
	}
}

func (m *message) takeStrings() (list []string) {
	for range m.takeNumber() {
		list = append(list, m.takeString())
	}
	return list
}

func (m *message) take(size int64) (field []byte) {
	field, *m = (*m)[:size], (*m)[size:]
	return field
}
