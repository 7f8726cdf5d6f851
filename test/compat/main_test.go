// Package compat_test runs the present library beside the first release, which it builds from the
// repository's history.
package compat_test

import (
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/redistest"
	"github.com/holdfast/holdfast/test/compat/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	firstRelease = "ebd888e0f513a45b463a95ab92e9edbbb5fb7249"
	root         = "../.."
	patience     = 30 * time.Second
)

// A fleet is one test's clients. Most tests have one version write and the other read.
type fleet struct {
	*testing.T
	writer, reader *process
	primaries      []*redistest.Server
	prefix         string
}

var scenarios = map[string]func(*fleet){
	"HoldersAreReadWhole":  holdersAreReadWhole,
	"QueuesAreServed":      queuesAreServed,
	"CountersAreContinued": countersAreContinued,
	"TokensAreResumed":     tokensAreResumed,
	"OnceIsRemembered":     onceIsRemembered,
	"RevocationIsHeard":    revocationIsHeard,
	"FleetExcludes":        fleetExcludes,
}

func TestBothVersionsTogether(t *testing.T) {
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("needs the repository's history")
	}
	// The servers start first, so that their grace passes during the build.
	server, cluster := redistest.Start(t), redistest.StartCluster(t)
	var shards []*redistest.Server
	for _, shard := range cluster.Shards {
		shards = append(shards, shard.Primary().Server)
	}
	program := buildFirstRelease(t)

	var running sync.WaitGroup // The subtests mostly wait, so they do not queue for -parallel.
	for topology, site := range map[string]struct {
		url       string
		primaries []*redistest.Server
	}{"server": {server.URL(), []*redistest.Server{server}}, "cluster": {cluster.URL(), shards}} {
		for name, scenario := range scenarios {
			for _, direction := range []string{"upgrade", "rollback"} {
				running.Go(func() {
					t.Run(topology+"/"+name+"/"+direction, func(t *testing.T) {
						f := &fleet{T: t, primaries: site.primaries, prefix: name + "-" + direction + ":"}
						url := site.url + "?prefix=" + f.prefix
						f.writer, f.reader = startReleased(t, program, url), startPresent(t, url)
						if direction == "rollback" {
							f.writer, f.reader = f.reader, f.writer
						}
						scenario(f)
					})
				})
			}
		}
	}
	running.Wait()
}

// buildFirstRelease returns the path of the driver, compiled against the first release.
func buildFirstRelease(t *testing.T) string {
	dir := t.TempDir()
	run := func(in string, args ...string) {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = in
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v (a shallow clone needs git fetch --unshallow)\n%s", args, err, out)
		}
	}
	archive, program := filepath.Join(dir, "release.tar"), filepath.Join(dir, "released")
	run(root, "git", "archive", "--output", archive, firstRelease)
	run(dir, "tar", "-xf", archive)
	// With today's dependencies and race flag, go-redis is not compiled again.
	run(root, "cp", "go.mod", "go.sum", dir)
	if err := os.CopyFS(filepath.Join(dir, "test", "compat"), os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	run(dir, "go", "build", redistest.RaceFlag(), "-buildvcs=false", "-o", program, "./test/compat/testdata")
	return program
}

// A process is a client of one version.
type process struct {
	*rpc.Client
	t       *testing.T
	version string
	pid     int
}

func startReleased(t *testing.T, program, url string) *process {
	cmd := exec.Command(program, url)
	cmd.Stderr = t.Output()
	stdin, _ := cmd.StdinPipe() // A failure here fails Start.
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &process{rpc.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{stdout, stdin}), t, "the first release", cmd.Process.Pid}
	t.Cleanup(func() {
		_ = p.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v", p.version, err)
		}
	})
	return p
}

func startPresent(t *testing.T, url string) *process {
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- driver.Serve(far, url) }()
	p := &process{rpc.NewClient(near), t, "the present version", os.Getpid()}
	t.Cleanup(func() {
		_ = p.Close()
		if err := <-served; err != nil {
			t.Errorf("%s: %v", p.version, err)
		}
	})
	return p
}

func call[Reply any](p *process, method string, arg any) (reply Reply) {
	p.t.Helper()
	if err := p.Call("Driver."+method, arg, &reply); err != nil {
		p.t.Fatalf("%s: %s(%+v): %v", p.version, method, arg, err)
	}
	return reply
}

func (p *process) take(r driver.Request) driver.Grant {
	p.t.Helper()
	return call[driver.Grant](p, "Acquire", r)
}

func (p *process) busy(r driver.Request) {
	p.t.Helper()
	if r.Try = true; !p.take(r).Busy {
		p.t.Fatalf("%s got %v, which is held", p.version, r.Names)
	}
}

func (p *process) release(g driver.Grant) {
	p.t.Helper()
	if call[bool](p, "Release", g) {
		p.t.Fatalf("%s lost %v", p.version, g.Names)
	}
}

func (p *process) status(name string) holdfast.Status {
	p.t.Helper()
	return call[holdfast.Status](p, "Inspect", name)
}

// queue starts a wait, and returns once the name has so many waiters. The function that it returns
// waits for the grant.
func (p *process) queue(r driver.Request, waiters int) func() driver.Grant {
	p.t.Helper()
	var g driver.Grant
	pending := p.Go("Driver.Acquire", r, &g, nil)
	redistest.Eventually(p.t, patience, "the waiter to be queued", func() bool { return len(p.status(r.Names[0]).Waiters) == waiters })
	return func() driver.Grant {
		p.t.Helper()
		if err := (<-pending.Done).Error; err != nil {
			p.t.Fatalf("%s waited for %v: %v", p.version, r.Names, err)
		}
		return g
	}
}

func (f *fleet) rising(grants ...driver.Grant) {
	f.Helper()
	for i, g := range grants[1:] {
		if g.Fence <= grants[i].Fence {
			f.Fatalf("%v: the fence went from %d to %d", g.Names, grants[i].Fence, g.Fence)
		}
	}
}

func mutex(names ...string) driver.Request {
	return driver.Request{Kind: holdfast.KindMutex, Names: names, Permits: 1}
}

func shared(name string) driver.Request {
	return driver.Request{Kind: holdfast.KindShared, Names: []string{name}, Permits: 1}
}

func semaphore(name string, limit, permits int) driver.Request {
	return driver.Request{Kind: holdfast.KindSemaphore, Names: []string{name}, Limit: limit, Permits: permits}
}
