//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestMistakesAreUsageErrorsThatNameTheCause(t *testing.T) {
	h := newHost(t)
	for line, want := range map[string]string{
		"rnu":                                   "Did you mean",
		"run":                                   "no command",
		"run job -l ls":                         "put -- before",
		"run -- true":                           "no lock",
		"run job -c true -- true":               "not both",
		"run -w soon job -- true":               "not a duration",
		"run -w -1 job -- true":                 "negative",
		"run -n -w 5 job -- true":               "only one of",
		"run -s -x job -- true":                 "only one of",
		"run -s --limit 2 job -- true":          "only one of",
		"run -s a b -- true":                    "several names",
		"run -E 256 job -- true":                "an exit status is a number from 0 to 255",
		"run --limit 9223372036854775808 job":   `--limit "9223372036854775808" is out of range`,
		"revoke job --fence x":                  `--fence "x" is not a whole number`,
		"run --permits 2 job -- true":           "needs --limit",
		"run --limit 0 job -- true":             "limit",
		"run --limit 2 --permits 3 job -- true": "permits",
		"run --ttl 1ms job -- true":             "TTL",
		"run --once 0 job -- true":              "period",
		"run --token t job -- true":             "not both",
		"run --token t -n -- true":              "--nonblock does not apply",
		"run --any -s a b -- true":              "--any takes a name exclusively",
		"run --any --once 1h a b -- true":       "--once needs an exclusive lock",
		"run --any a b true":                    "no command",
		"run --force job -- true":               "--force needs --once",
		"run --lead -w 5 job -- true":           "--wait does not apply to --lead",
		"run --lead --once 1h job -- true":      "--once does not apply to --lead",
		"run --lead --token t -- true":          "--lead does not apply",
		"forget":                                "NAME",
		"forget job --replicas":                 "not both",
		"wait":                                  "NAME",
		"wait -n -w 5 job":                      "only one of",
		"watch":                                 "'*' for every lock",
		"watch --max-names 0 job":               "at least 1",
		"exporter":                              "PATTERN",
		"exporter --listen 9747 job":            "HOST:PORT",
		"exporter --listen 127.0.0.1:99999 job": "invalid port",
		"acquire job":                           "--ttl",
		"release":                               "HOLDFAST_TOKEN",
		"completion tcsh":                       "bash, zsh, fish and powershell",
		"completion":                            "bash, zsh, fish and powershell",
		"run --once 50 m job -- true":           `"m" looks like a part of --once`,
		"acquire --ttl 1 h job":                 "--ttl 1h; if it is a lock's name, write --name h",
		"status":                                "NAME",
		"revoke job --fence 0":                  "--fence",
		"list --url http://x":                   "unknown scheme",
	} {
		if p := h.run(exitUsage, strings.Fields(line)...); !strings.Contains(p.stderr.String(), want) || p.stdout.String() != "" {
			t.Errorf("want %q on stderr, and nothing on stdout: %v", want, p)
		}
	}
	h.run(exitUsage, "run", "", "--", "true").prints("name")
}

func TestASingleTryDoesNotWaitOutAnOutage(t *testing.T) {
	h := newHost(t)
	h.via(h.redis.URL()+"?replica_acks=1").run(exitUnavailable, "run", "-n", "job", "--", "true").prints("replicas")
}

func TestALostCommandIsAUsageError(t *testing.T) {
	h := newHost(t)
	h.run(exitUsage, "acquire", "--ttl", "5", "job", "--", "echo", "hi").prints("runs no command")
	h.run(exitUsage, "run", "job", "-c", "").prints("is empty")
}

func TestAMisplacedURLDoesNotShowItsPassword(t *testing.T) {
	h := newHost(t)
	const url = "redis://me:hunter2@localhost:0"
	for _, args := range [][]string{{url}, {"doctor", url}, {"list", "-url=" + url}, {"list", "--url", url}, {"run", "job", "-url=" + url}, {"run", "job", "true", "--url=" + url}} {
		if p := h.run(exitUsage, args...); strings.Contains(p.stderr.String(), "hunter2") {
			t.Error(p)
		}
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	h := newHost(t)
	h.run(0, "--version").printedOnly("holdfast version v9.9.9\n")
	for _, cmd := range newRoot().Commands() {
		if cmd.Name() != "completion" { // whose help is cobra's
			h.run(0, cmd.Name(), "--help").prints("Examples:")
		}
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		h.run(0, "completion", shell).prints("__complete")
	}
}

func TestAUnitCanStillBeAName(t *testing.T) {
	h := newHost(t)
	h.run(0, "run", "-w", "5", "m", "--", "printenv", "HOLDFAST_NAME").printedOnly("m\n")
	h.run(0, "run", "-w", "5s", "m", "n", "--", "printenv", "HOLDFAST_NAME").printedOnly("m\nn\n")
}

func TestTLSToAPlainPortNamesTheScheme(t *testing.T) {
	h := newHost(t)
	for _, scheme := range []string{"rediss", "rediss+cluster"} {
		h.via(scheme+"://"+h.redis.Addr()+"?dial_timeout=300ms").run(exitUnavailable, "status", "job").
			prints("if that port has no TLS, write redis for rediss")
	}
}

func TestNamesMustFitInAVariable(t *testing.T) {
	h := newHost(t)
	names := make([]string, 32)
	for i := range names {
		names[i] = fmt.Sprintf("%04096d", i)
	}
	h.run(0, slices.Concat([]string{"run"}, names[:31], []string{"--", "true"})...).printedOnly("")
	h.run(exitUsage, slices.Concat([]string{"run"}, names, []string{"--", "true"})...).prints("the names take 131103 bytes")

	acquire := []string{"acquire", "--ttl", "1h"}
	h.run(0, "release", h.run(0, slices.Concat(acquire, names[:23])...).stdout.String())
	h.run(exitUsage, slices.Concat(acquire, names[:24])...).prints("the token would take")
	h.wantFree(names[0])
}

func TestAHugeArgumentIsNotEchoed(t *testing.T) {
	h := newHost(t)
	huge := strings.Repeat("x", 100_000)
	for want, p := range map[string]*process{
		"unknown command":   h.run(exitUsage, huge),
		"is not a duration": h.run(exitUsage, "run", "-w", huge, "job", "--", "true"),
		"command not found": h.run(exitNotFound, "run", "job", "--", huge),
	} {
		if got := p.stderr.String(); !strings.Contains(got, want) || len(got) > 500 {
			t.Errorf("want a short message with %q, got %d bytes: %.500s", want, len(got), got)
		}
	}
}

func TestALineWithOneMeaningLocksItsNames(t *testing.T) {
	h := newHost(t)
	h.shell(`printf '#!/bin/sh\necho $HOLDFAST_NAME: "$@"\n' >job; chmod +x job`)
	for line, want := range map[string]string{
		"backup ./job":                       "backup:",
		"-w 5 backup ./job a -l -czf --help": "backup: a -l -czf --help",
		"backup --ttl 1d ./job a":            "backup: a",
		"backup -n -- ./job -n -- a":         "backup: -n -- a",
		"a b -w 5 c d -- ./job":              "a b c d:",
		"a /var/lock/b -- ./job":             "a /var/lock/b:",
		"--name a --name sh -c ./job":        "a sh:",
		"a --name test -- ./job":             "a test:",
		"-w 1 --name day --name b -- ./job":  "day b:",
		"-w 5s 42 ./job":                     "42:",
		"sh ./job":                           "sh:",
	} {
		h.run(0, strings.Fields("run "+line)...).printedOnly(want + "\n")
	}
	h.run(0, "run", "backup", "--help").prints("Examples:")
}

func TestALineWithTwoMeaningsShowsBoth(t *testing.T) {
	h := newHost(t)
	for line, want := range map[string][]string{
		"backup sh -c a;b":              {"run backup -- sh -c 'a;b'", "run --name backup --name sh -c 'a;b'"},
		"a b -c true":                   {"run a -- b -c true", "run --name a --name b -c true"},
		"backup ls log -- true":         {"run backup -- ls log -- true", "run --name backup --name ls --name log -- true"},
		"backup ./missing -- true":      {"run backup -- ./missing -- true", "--name ./missing"},
		"backup ./job -n":               {"run backup -- ./job -n", "run -n backup -- ./job"},
		"backup ./job -w 5 a":           {"run backup -- ./job -w 5 a", "run -w 5 backup -- ./job a"},
		"backup ./job --ttl=5":          {"run --ttl=5 backup -- ./job"},
		"backup -c echo hi":             {"in quotes", "--name"},
		"--name a b true":               {"every name with --name"},
		"--once 1 day report -- true":   {"--once 1day", "--name day"},
		"--once=2 Hours true":           {"--once 2Hours"},
		"report -w5 mins -- true":       {"--wait 5mins"},
		"--once 1 month report -- true": {"--name month"},
		"--once 1h 30m report -- true":  {"--once 1h30m"},
		"--once 1h 30 m report -- true": {"--once 1h30m"},
	} {
		h.run(exitUsage, strings.Fields("run "+line)...).prints(want...)
	}
	h.shell(`HOLDFAST_TOKEN=t holdfast run sh ./job; test $? = 64`).prints("run -- sh ./job", "run --name sh -- ./job")
}
