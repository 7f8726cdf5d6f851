//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/mattn/go-runewidth"
)

const (
	ctrlC  = "\x03"
	ctrlZ  = "\x1a"
	prompt = "<prompt>"
)

// A console is a process on a terminal of its own. Its stdout is the screen.
type console struct {
	*process
	keyboard *os.File
	seen     int // how much of the screen expect has used
}

func (h *host) console(cmd *exec.Cmd) *console {
	h.Helper()
	return h.consoleOfSize(cmd, 200, 24)
}

func (h *host) consoleOfSize(cmd *exec.Cmd, columns, rows uint16) *console {
	h.Helper()
	master, slave, err := pty.Open()
	h.must(err)
	defer slave.Close()
	h.must(pty.Setsize(master, &pty.Winsize{Rows: rows, Cols: columns}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr.Setctty = true
	c := &console{process: h.launch(cmd), keyboard: master}
	go io.Copy(&c.stdout, master) //nolint:errcheck // it ends with an error when the terminal closes
	h.Cleanup(func() { _ = master.Close() })
	return c
}

// bash starts an interactive shell, with job control.
func (h *host) bash() *console {
	h.Helper()
	cmd := h.command("bash", "--norc", "--noprofile", "--noediting", "-i")
	cmd.Env = append(cmd.Env, "PS1="+prompt, "TERM=dumb", "HISTFILE=")
	return h.console(cmd).expect(prompt)
}

func (c *console) press(keys string) *console {
	c.host.Helper()
	_, err := c.keyboard.WriteString(keys)
	c.host.must(err)
	return c
}

// enter types a line, and skips its echo.
func (c *console) enter(line string) *console {
	c.host.Helper()
	return c.press(line + "\n").expect(line)
}

// expect waits for each of texts to appear, in order, after the last one expected.
func (c *console) expect(texts ...string) *console {
	c.host.Helper()
	for _, text := range texts {
		c.seen += c.find(text, func() string { return c.stdout.String()[c.seen:] }) + len(text)
	}
	return c
}

// lastStatus checks the status of the shell's last command, once that has ended.
func (c *console) lastStatus(want string) {
	c.host.Helper()
	c.expect(prompt).enter("echo status=$?").expect("status="+want+"\r", prompt)
}

const askName = `'echo ready; read name; echo "hello $name"'`

func TestAnInteractiveCommandGetsTheTerminalAndGivesItBack(t *testing.T) {
	sh := newHost(t).bash()
	sh.enter(`sh -c 'holdfast run job -c "$0"; read again; echo "and $again"' ` + askName)
	sh.expect("ready").enter("Ada").expect("hello Ada").enter("Bob").expect("and Bob").lastStatus("0")
}

func TestCtrlCEndsTheCommandAndTheScriptAroundIt(t *testing.T) {
	h := newHost(t)
	sh := h.bash()
	for _, redirect := range []string{"", "</dev/null"} { // with the terminal, and without
		sh.enter(`bash -c 'while :; do holdfast run job -c "echo ready; exec sleep 60"; done' ` + redirect)
		sh.expect("ready").press(ctrlC).lastStatus("130")
		h.wantFree("job")
	}
}

func TestAWaitShowsTheHolderAndEndsOnCtrlC(t *testing.T) {
	h := newHost(t)
	_, finish := h.hold("--label", "备份\x1b[2J", "job")
	sh := h.bash()
	sh.enter("holdfast run job -- true").expect(`for "job", held for`, `"备份\x1b[2J"`).press(ctrlC).lastStatus("130")

	sh.enter("holdfast run job -- echo ran").expect("held for")
	finish()
	sh.expect(eraseLine + "ran").lastStatus("0")
}

func TestCtrlZAndFg(t *testing.T) {
	h := newHost(t)
	h.shell("mkfifo gate")
	sh := h.bash()
	// The gate keeps a piped command from asking for the terminal, so there Ctrl-Z goes to holdfast.
	for _, pipe := range []string{"", " | cat"} {
		sh.enter(`holdfast run job -c 'echo ready; : <gate; read name; echo "hello $name"'` + pipe)
		sh.expect("ready").press(ctrlZ).expect("not renewed", "Stopped", prompt).enter("fg")
		h.shell(": >gate")
		sh.enter("Ada").expect("hello Ada").lastStatus("0")
	}
}

func TestACommandSuspendedPastItsLeaseNeverRunsAgain(t *testing.T) {
	h := newHost(t)
	sh := h.bash()
	sh.enter(`holdfast run --ttl 1 job -c 'echo $$ >child; exec cat'`)
	child := h.pid("child")
	sh.press(ctrlZ).expect("Stopped", prompt)
	h.hold("job")
	if got := state(child); got != 'Z' {
		t.Errorf("the old command is in state %c", got)
	}
	sh.enter("fg").expect("lost").lastStatus("76")
}

func TestABackgroundCommandLeavesTheTerminalToTheShell(t *testing.T) {
	sh := newHost(t).bash()
	sh.enter("set -b; holdfast run job -c "+askName+" &").expect("ready", "Stopped")
	sh.enter("echo $((6*7))").expect("42")
	sh.enter("fg").enter("Ada").expect("hello Ada").lastStatus("0")
}

func TestAPipelineSharesTheTerminal(t *testing.T) {
	sh := newHost(t).bash()
	// The command reads the terminal, then its neighbour does, as a pager would.
	sh.enter(`holdfast run job -c 'read a; echo $a; until [ -e done ]; do sleep 0.02; done' | ` +
		`sh -c 'read a; echo "piped $a"; read b </dev/tty; echo "typed $b"; touch done'`)
	sh.enter("one").expect("piped one").enter("two").expect("typed two").lastStatus("0")
}

func TestAKilledCommandsTerminalModesAreUndone(t *testing.T) {
	h := newHost(t)
	c := h.console(h.command("/bin/sh", "-c",
		`stty -g >before; holdfast run job -c 'stty raw -echo; kill -KILL $$'; stty -g >after`))
	c.exits(0)
	if before, after := h.file("before"), h.file("after"); before == "" || before != after {
		t.Errorf("the modes went from %q to %q", before, after)
	}
}

func TestWithNoShellCtrlZDoesNothing(t *testing.T) { // as under ssh -t and docker run -it
	h := newHost(t)
	c := h.console(h.command(binary, "run", "job", "-c", `echo ready; read name; echo "hello $name"; exec sleep 60`))
	c.expect("ready").press(ctrlZ).enter("Ada").expect("hello Ada").press(ctrlC).exits(130)
}

func TestListOnATerminalIsSortedAndFits(t *testing.T) {
	h := newHost(t)
	long := strings.Repeat("订单", 40)
	for _, name := range []string{"d", long, "a", "e", "c"} {
		h.acquire("--ttl", "1h", "--label", long, name)
	}
	h.run(0, "run", "--once", "1h", "b", "--", "true")
	c := h.consoleOfSize(h.command(binary, "list"), 80, 24).expect("NAME", "ran ", "\n订单", "\n")
	c.exits(0)
	var initials []rune
	for line := range strings.Lines(c.stdout.String()) {
		if initials = append(initials, []rune(line)[0]); runewidth.StringWidth(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	if string(initials) != "Nabcde订" {
		t.Error(c.process)
	}
}
