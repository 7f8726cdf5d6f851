package redistest

import (
	"bytes"
	_ "embed" // for clockSource
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// libfaketime would do this job, but Debian's Redis does not start under it.
//
//go:embed testdata/clock.c
var clockSource []byte

// A Clock is the wall clock of one server, also across its restarts.
type Clock struct {
	t     TB
	file  *os.File
	shift time.Duration
}

// StartWithClock is like [Start], for a server whose clock can be stepped. It
// needs Linux and a C compiler.
func StartWithClock(t TB, args ...string) (*Server, *Clock) {
	t.Helper()
	s := newServer(t)
	library := filepath.Join(s.dir, "clock.so")
	compile := exec.Command("cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-")
	compile.Stdin = bytes.NewReader(clockSource)
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("redistest: compiling the clock: %v\n%s", err, output)
	}
	file, err := os.Create(filepath.Join(s.dir, "clock"))
	must(t, err)
	clock := &Clock{t: t, file: closeLater(t, file)}
	clock.Step(0)
	s.env = []string{"LD_PRELOAD=" + library, "REDISTEST_CLOCK=" + file.Name()}
	s.launch("", args...)
	return s, clock
}

// Step moves the clock by a whole number of seconds, at once.
func (c *Clock) Step(d time.Duration) {
	c.t.Helper()
	c.shift += d
	must(c.t, binary.Write(io.NewOffsetWriter(c.file, 0), binary.NativeEndian, int64(c.shift/time.Second)))
}
