package redistest

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// A Server is one Redis process. It keeps its port and its directory across
// restarts, and saves nothing unless it is told to.
//
// Addr, URL and Client are safe for concurrent use; the other methods are not.
type Server struct {
	endpoint
	dir         string
	program     string
	args        []string
	env         []string // on top of the test's own
	tlsAddr     string   // where it speaks TLS, if it is part of a deployment that does
	loadsSlowly bool

	process *os.Process
	exited  chan struct{}
	paused  bool
}

// Start runs a server and waits until it answers. args are added to its command
// line, as in Start(t, "--maxmemory", "8mb").
func Start(t TB, args ...string) *Server {
	t.Helper()
	s := newServer(t)
	s.launch("", args...)
	return s
}

func newServer(t TB) *Server {
	t.Helper()
	s := &Server{endpoint: newEndpoint(t), dir: t.TempDir(), program: cmp.Or(os.Getenv("HOLDFAST_TEST_SERVER"), "redis-server")}
	t.Cleanup(s.Kill)
	return s
}

// launch starts the server for the first time. Settings that Sentinel may
// rewrite belong in config, as args would override them at every restart.
func (s *Server) launch(config string, args ...string) {
	s.t.Helper()
	configPath := filepath.Join(s.dir, "server.conf")
	must(s.t, os.WriteFile(configPath, []byte(config), 0o600))
	s.args = append([]string{
		configPath,
		"--bind", loopback,
		"--port", strconv.Itoa(s.port),
		"--dir", s.dir,
		"--logfile", s.logPath(),
		"--save", "",
		"--repl-diskless-sync", "yes",
		"--repl-diskless-sync-delay", "0",
		"--repl-ping-replica-period", "1",
	}, args...)
	s.Start()
}

// Start runs the server again after Kill, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	if s.running() {
		return
	}
	logged := -1 // before the latest try
	Eventually(s.t, patience, "the server at "+s.Addr()+" to answer", func() bool {
		if !s.running() {
			log := s.Log()
			if logged >= 0 && !strings.Contains(log[logged:], "Address already in use") {
				s.t.Fatalf("redistest: the server started with %q exited:\n%s", s.args, log)
			}
			logged = len(log)
			if err := s.spawn(); err != nil {
				s.t.Fatalf("redistest: %v (install redis-server, or name one in HOLDFAST_TEST_SERVER)", err)
			}
		}
		return s.answers()
	})
}

// Kill crashes the server and waits until it is gone.
func (s *Server) Kill() {
	if s.running() {
		_ = crash(s.process) // fails only if it has just exited
		<-s.exited
	}
}

// Restart crashes the server and starts it again, empty unless it saved.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.Start()
}

// DiscardDump removes what the server has saved, so that it next starts empty.
func (s *Server) DiscardDump() {
	s.t.Helper()
	must(s.t, os.RemoveAll(filepath.Join(s.dir, "dump.rdb")))
}

// Pause freezes the process. Its connections stay open and its clock runs on.
func (s *Server) Pause() {
	s.t.Helper()
	must(s.t, suspend(s.process))
	s.paused = true
}

// Resume undoes Pause.
func (s *Server) Resume() {
	s.t.Helper()
	must(s.t, resume(s.process))
	s.paused = false
}

// Up reports whether the server is neither killed nor paused.
func (s *Server) Up() bool { return s.running() && !s.paused }

// Log returns all that the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath()) // There is none before it has started.
	return string(text)
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "server.log") }

func (s *Server) spawn() error {
	// A bad option is reported on stderr, before the server opens its log.
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(s.program, s.args...)
	if s.loadsSlowly {
		cmd.Args = append(cmd.Args, slowLoadArgs...)
	}
	cmd.Env = append(os.Environ(), s.env...)
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)

	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// To the kernel the parent is this thread, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // being killed is its normal end
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.process, s.exited, s.paused = cmd.Process, exited, false
	return nil
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

// answers reports whether the server has loaded its data, or is meant to be slow
// about it. Any other error, such as a demand for a password, counts as an answer.
func (s *Server) answers() bool {
	conn, err := net.Dial("tcp", s.Addr())
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, "PING\r\n") // the read reports a failure
	reply, err := bufio.NewReader(conn).ReadString('\n')
	return err == nil && (s.loadsSlowly || !strings.HasPrefix(reply, "-LOADING"))
}
