package script

import (
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/internal/safety"
)

// The widths of the fields that have a fixed one.
const (
	millisLen = 13
	microsLen = 16
	fenceLen  = 16
	clientLen = 14
	idLen     = 24
	shapeLen  = 11
)

type field struct {
	name  string
	width int
}

// layouts has the fields with which each kind of record begins. A space follows each.
var layouts = map[string][]field{
	"manifest":   {{"shape", shapeLen}, {"floor", fenceLen}, {"since", millisLen}, {"receipt", idLen}, {"entries", 1}},
	"id":         {{"client", clientLen}},
	"ticket":     {{"id", idLen}, {"kind", 1}, {"permits", 1}},
	"credential": {{"state", 1}, {"fence", fenceLen}, {"id", idLen}},
	"holder":     {{"marker", len(Marker) - 1}, {"since", millisLen}, {"state", 1}, {"fence", fenceLen}, {"id", idLen}, {"kind", 1}},
	"waiter":     {{"table", 1}, {"id", idLen}, {"arrival", microsLen}, {"alive", millisLen}, {"ticket", 1}},
	"arrival":    {{"table", 2}, {"at", microsLen}, {"id", idLen}},
	"heartbeat":  {{"table", 1}, {"client", clientLen}, {"alive", millisLen}, {"since", millisLen}},
	"sharer":     {{"table", 1}, {"id", idLen}, {"expiry", millisLen}, {"record", 1}},
	"expiry":     {{"table", 2}, {"at", millisLen}, {"id", idLen}},
	"limit":      {{"table", 2}, {"permits", 10}},
}

// constants cost a script nothing, while Redis allocates on each call for a variable that a function uses.
var constants = map[string]string{
	"grace":    millis(safety.Grace),
	"always":   strconv.Itoa(checkAlways),
	"leftover": strconv.Itoa(checkIfLeftOver),
	"held":     "'h'",
	"wanted":   "'w'",
	"revoked":  "'r'",
	"shared":   "'" + Marker + "shared '",
	"longest":  "'2047'", // the index of the last byte that is read of a string

	"holderpattern": "'^" + Marker + "%d'",
	// The formats of a holder's record up to its ticket.
	"heading":       "'" + Marker + "%s h %016d '",
	"wantedheading": "'" + Marker + "%013d w %016d '",
}

// expand replaces the names in Lua: $constant by its value, $include.name by that file, and the rest by
// positions, counted from 1. $record.field< is the first byte of a field, $record.field> its last, and
// $record.field both.
func expand(lua string) string {
	var out strings.Builder
	out.Grow(len(lua))
	for {
		before, rest, found := strings.Cut(lua, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		lua = strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz.<>")
		out.WriteString(resolve(rest[:len(rest)-len(lua)]))
	}
}

func resolve(name string) string {
	if value, isConstant := constants[name]; isConstant {
		return value
	}
	if file, isFile := strings.CutPrefix(name, "include."); isFile {
		return expand(piece(file))
	}
	record, fieldName, _ := strings.Cut(strings.TrimRight(name, "<>"), ".")
	first := 1
	for _, f := range layouts[record] {
		switch last := first + f.width - 1; {
		case f.name != fieldName:
			first = last + 2
		case strings.HasSuffix(name, "<"):
			return strconv.Itoa(first)
		case strings.HasSuffix(name, ">"):
			return strconv.Itoa(last)
		default:
			return strconv.Itoa(first) + ", " + strconv.Itoa(last)
		}
	}
	return "$" + name // the end of a pattern
}
