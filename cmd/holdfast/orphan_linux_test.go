package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Orphans come to holdfast as they do to PID 1, so this needs no PID namespace.
func TestOrphansAreReaped(t *testing.T) {
	h := newHost(t)
	holder := h.start("run", "job", "-c", `(setsid sleep 30 & echo $! >orphan); echo adopted; exec sleep 60`).prints("adopted")
	orphan := h.pid("orphan")
	status := fmt.Sprintf("/proc/%d/status", orphan)
	text, err := os.ReadFile(status)
	h.must(err)
	if !strings.Contains(string(text), fmt.Sprintf("PPid:\t%d\n", holder.cmd.Process.Pid)) {
		t.Errorf("holdfast is not the orphan's parent:\n%s", text)
	}
	h.must(syscall.Kill(orphan, syscall.SIGKILL))
	h.await("the zombie to go", func() bool {
		_, err := os.Stat(status)
		return err != nil
	})
	holder.signal(syscall.SIGTERM)
	holder.exits(143)
}

func TestSignalsThatTheShellIgnoresStayIgnored(t *testing.T) {
	h := newHost(t)
	for _, name := range []string{"PIPE", "HUP", "INT", "USR1", "ALRM", "XFSZ"} {
		h.shell(`trap '' ` + name + `; holdfast run job -c 'kill -` + name + ` $$; echo alive'; :`).printedOnly("alive\n")
	}
	h.shell(`holdfast run job -c 'kill -PIPE $$; echo alive'; echo $?`).printedOnly("141\n")
}

// children returns the processes that any thread of p has started.
func (p *process) children() (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.cmd.Process.Pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestHelpersThatDieDuringTheWaitAreReplaced(t *testing.T) {
	h := newHost(t)
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		t.Skip("this kernel does not list children")
	}
	_, finish := h.hold("job")
	waiter := h.start("run", "job", "-c", "sleep 60 & echo $! >grandchild; wait")
	h.await("both helpers", func() bool { return len(waiter.children()) == 2 })
	for _, pid := range waiter.children() {
		h.must(syscall.Kill(pid, syscall.SIGKILL))
		h.await("all of its threads to end", func() bool {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
			return len(threads) == 1 && state(pid) == 'Z'
		})
	}
	finish()
	grandchild := h.pid("grandchild")
	waiter.signal(syscall.SIGKILL)
	h.awaitDeath(grandchild) // only a watchdog does that
}
