package script

import (
	"crypto/sha1" //nolint:gosec // Redis names a script by its SHA-1.
	"embed"
	"encoding/hex"
	"strings"
	"sync"
)

//go:embed lua/*.lua
var files embed.FS

func piece(name string) string {
	lua, _ := files.ReadFile("lua/" + name + ".lua") // Embedded files cannot fail to be read.
	return string(lua)
}

var (
	plainSource  = sync.OnceValue(func() string { return assemble("local pins") })
	pinnedSource = sync.OnceValue(func() string { return assemble("$include.clock $include.pins") })
)

func assemble(pins string) string { return expand(strings.Replace(piece("program"), "$pins", pins, 1)) }

// A Program is a script, and the name under which Redis caches it.
type Program struct {
	source string
	sha    any // a string, converted once for all the commands that use it
}

func newProgram(source string) Program {
	sum := sha1.Sum([]byte(source)) //nolint:gosec // As above.
	return Program{source, hex.EncodeToString(sum[:])}
}

// sealed returns a comment that makes a script's text unique. The seal comes from the server, so it
// goes in as a digest.
func sealed(seal string) string { return "-- " + newProgram(seal).sha.(string) + "\n" } //nolint:forcetypeassert // See Program.

// Operations returns the program that runs batches. It is only ever loaded into the process that the
// seal names, so any other answers NOSCRIPT, and a batch need not ask who is running it.
func Operations(seal string, pinned bool) Program {
	if pinned {
		return newProgram(sealed(seal) + pinnedSource())
	}
	return newProgram(sealed(seal) + plainSource())
}

// Landmark returns a program that does nothing. Loading it marks a server process. The mark is in the
// script cache, so it survives FLUSHALL.
func Landmark(name string) Program { return newProgram(sealed(name) + "return 1") }

// Load returns a command that caches the program without effect. It names a key because some servers
// demand one, and avoids SCRIPT LOAD because Redis 6.2 would pass that on to the replicas.
func (p Program) Load(key string) []any { return []any{"eval", p.source, 1, key, emptyManifest} }

// LoadEverywhere returns a command that reaches each shard behind a proxy, and each thread of Kvrocks.
func (p Program) LoadEverywhere() []any { return []any{"script", "load", p.source} }

// Probe returns a command that fails with NOSCRIPT unless the program is cached.
func (p Program) Probe(key string) []any { return []any{"evalsha", p.sha, 1, key, emptyManifest} }
