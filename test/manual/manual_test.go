// Package manual_test keeps the README and the docs true: their Go compiles, and their links lead
// somewhere.
package manual_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A snippet is a whole file, or the body of a function that has these names to hand.
const frame = `package snippet

import ("context"; "errors"; "log"; "testing"; "time"
	"github.com/redis/go-redis/v9"
	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfastotel"
	"github.com/holdfast/holdfast/holdfasttest")

var _ = []any{errors.Is, log.Print, time.Now, holdfasttest.New, holdfastotel.New}

func _(t *testing.T, ctx context.Context, rdb *redis.Client, locks *holdfast.Client, work func(context.Context) error) (err error) {{
//line %s:%d
%s
return err }}
`

var (
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	top, _ := filepath.Glob("../../*.md")
	docs, _ := filepath.Glob("../../docs/*.md")
	texts := map[string]string{}
	for _, path := range append(top, docs...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

func TestGoCompiles(t *testing.T) {
	// An overlay makes packages of them without writing to the checkout. Each package that uses go-redis
	// takes seconds to compile, so the bodies share one.
	dir, overlay, args := t.TempDir(), map[string]string{}, []string{}
	for path, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			code, name := text[at[2]:at[3]], fmt.Sprint("snippet", len(overlay))
			folder := name
			if !strings.HasPrefix(code, "package ") {
				folder = "bodies"
				code = fmt.Sprintf(frame, filepath.Base(path), strings.Count(text[:at[2]], "\n")+1, code)
			}
			write(t, filepath.Join(dir, name), []byte(code))
			overlay[filepath.Join(folder, name+".go")], args = filepath.Join(dir, name), append(args, "./"+folder)
		}
	}
	if len(args) < 2 {
		t.Fatal("the manual has no Go")
	}
	config, _ := json.Marshal(map[string]any{"Replace": overlay})
	write(t, filepath.Join(dir, "overlay.json"), config)
	flags := []string{"list", "-export", redistest.RaceFlag(), "-overlay", filepath.Join(dir, "overlay.json")}
	build := exec.CommandContext(t.Context(), "go", append(flags, args...)...)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for path, text := range texts {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			found := match[2] == ""
			for _, h := range heading.FindAllStringSubmatch(texts[target], -1) {
				found = found || strings.ReplaceAll(strings.ToLower(h[1]), " ", "-") == match[2]
			}
			if !found {
				t.Errorf("%s: %s has no heading %q", path, target, match[2])
			}
		}
	}
}
