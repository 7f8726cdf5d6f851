package redistest

import (
	"crypto/sha1" //nolint:gosec // Redis names scripts by it.
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// preludeFormat goes before every script, and checks each command that the
// script calls. It takes the commands that are barred, the lines that INFO
// hides, and whether keys must be declared.
const preludeFormat = `local redis = (function(real, barred, hidden, declaredOnly)
  local keyless = {time = 1, info = 1, publish = 1, spublish = 1, ping = 1, echo = 1, scan = 1}
  local keyStep = {mget = 1, del = 1, unlink = 1, exists = 1, touch = 1, mset = 2, msetnx = 2}
  local declared = {}
  for _, key in ipairs(KEYS) do declared[key] = true end
  local function refusal(name, args)
    for _, other in ipairs(barred) do
      if name == other then return 'ERR This Redis command is not allowed from script' end
    end
    if declaredOnly and not keyless[name] then
      for i = 1, keyStep[name] and #args or 1, keyStep[name] or 1 do
        if not declared[args[i]] then return 'ERR script tried accessing undeclared key' end
      end
    end
  end
  local function checked(send, fail)
    return function(name, ...)
      name = string.lower(name)
      local why = refusal(name, {...})
      if why then return fail(why) end
      local reply = send(name, ...)
      if name == 'info' and type(reply) == 'string' then
        for _, start in ipairs(hidden) do reply = string.gsub(reply, '\n' .. start .. '[^\n]*', '') end
      end
      return reply
    end
  end
  return setmetatable({call = checked(real.call, error), pcall = checked(real.pcall, real.error_reply)}, {__index = real})
end)(redis, %s, %s, %t)
`

// A scriptGuard applies a profile's limits on Lua. It adds a prelude to each
// script, and translates between the digests of the two texts.
type scriptGuard struct {
	profile Profile
	prelude string

	mu       sync.Mutex
	toServer map[string]string // digests, from the client's to the server's
	toClient map[string]string
}

func newScriptGuard(p Profile) *scriptGuard {
	return &scriptGuard{
		profile:  p,
		prelude:  fmt.Sprintf(preludeFormat, luaList(p.NotInScripts), luaList(p.HiddenInfo), p.DeclaredKeys),
		toServer: map[string]string{},
		toClient: map[string]string{},
	}
}

func luaList(words []string) string {
	list := "{"
	for _, word := range words {
		list += strconv.Quote(word) + ","
	}
	return list + "}"
}

// refusal returns the error for a script that breaks a limit, or "".
func (g *scriptGuard) refusal(cmd Command) string {
	p := g.profile
	if i := scriptTextAt(cmd); i > 0 && p.MaxScript > 0 && len(cmd[i]) > p.MaxScript {
		return "ERR the script is too long"
	}
	if !Scripts(cmd) || len(cmd) < 3 {
		return ""
	}
	args := cmd[3:]
	count, _ := strconv.Atoi(cmd[2])
	keys := args[:min(max(count, 0), len(args))]
	switch {
	case p.NeedsKey && len(keys) == 0:
		return "ERR Lua scripts without any input keys are not supported"
	case p.MaxArguments > 0 && len(args) > p.MaxArguments:
		return "ERR the script has too many arguments"
	case p.OneSlot && slices.ContainsFunc(keys, func(key string) bool { return hashSlot(key) != hashSlot(keys[0]) }):
		return "CROSSSLOT Keys in request don't hash to the same slot"
	}
	return ""
}

// scriptTextAt returns the position of a script's text in a command, or 0.
func scriptTextAt(cmd Command) int {
	switch name := cmd.Name(); {
	case len(cmd) < 3:
	case name == "eval" || name == "eval_ro":
		return 1
	case name == "script" && strings.EqualFold(cmd[1], "load"):
		return 2
	}
	return 0
}

// guard changes a command, so that it names scripts with the prelude.
func (g *scriptGuard) guard(cmd Command) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := scriptTextAt(cmd); i > 0 {
		text, start := cmd[i], 0
		if strings.HasPrefix(text, "#!") {
			start = strings.Index(text, "\n") + 1
		}
		cmd[i] = text[:start] + g.prelude + text[start:]
		client, server := scriptDigest(text), scriptDigest(cmd[i])
		g.toServer[client], g.toClient[server] = server, client
	} else if Scripts(cmd) || cmd.Name() == "script" {
		for i, word := range cmd {
			if server, ok := g.toServer[word]; ok && (i == 1 || !Scripts(cmd)) {
				cmd[i] = server
			}
		}
	}
}

// clientDigest translates a digest that the server gave, and leaves other text alone.
func (g *scriptGuard) clientDigest(text string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if client, ok := g.toClient[text]; ok {
		return client
	}
	return text
}

func scriptDigest(text string) string {
	return fmt.Sprintf("%x", sha1.Sum([]byte(text))) //nolint:gosec // Redis names scripts by it.
}

// hashSlot returns a key's Cluster slot: the CRC-16/XMODEM of its tag, or of the
// whole key if it has none.
func hashSlot(key string) uint16 {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
	}
	return crc % slotCount
}
