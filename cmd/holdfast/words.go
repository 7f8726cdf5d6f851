package main

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/supervise"
	"github.com/holdfast/holdfast/internal/endpoint"
)

// This file tells names, flags and the command apart. A line that could mean two
// things is refused, because the wrong guess would lock a name that nobody meant.

// splitWords sets the names and returns the command. cobra has parsed the flags
// before the first word, and dashed says whether -- ended those.
func (r *runner) splitWords(words []string, dashed bool) (command []string, err error) {
	switch {
	case dashed || len(words) == 0:
		r.names = r.named
		return words, nil
	case len(r.named) > 0:
		return nil, usagef("give every name with --name, and put -- before the command")
	case r.flags.Changed("token"):
		return nil, usagef("give either a NAME or --token, not both, and put -- before the command")
	}
	r.names = words[:1:1]
	rest, dashed, err := r.parseFlags(words[1:])
	if err != nil {
		return nil, err
	}
	r.names = append(r.names, r.named...)
	switch {
	case dashed:
		return rest, nil
	case r.anyOne: // which says that more names follow
		return r.readNames(rest)
	case len(rest) > 0 && r.flags.Changed("command"):
		return nil, usagef("%s could be a name or a part of the line: put the whole line in quotes, and give several names as --name A --name B",
			quote(rest[0]))
	case slices.Contains(rest, "--"):
		return r.splitNames(rest)
	}
	r.bareCommand = len(rest) > 0
	return rest, r.checkBareCommand(words, rest)
}

// parseFlags parses the flags at the start of words, and returns what follows them.
func (r *runner) parseFlags(words []string) (rest []string, dashed bool, err error) {
	if len(words) == 0 {
		return nil, false, nil
	}
	if err := r.flags.Parse(words); err != nil {
		return nil, false, usagef("%s", hideURLs(explainRunFlagError(nil, err).Error()))
	}
	return r.flags.Args(), r.flags.ArgsLenAtDash() >= 0, nil
}

// splitNames is readNames for words of which the first might be a command.
func (r *runner) splitNames(words []string) (command []string, err error) {
	dash := slices.Index(words, "--")
	if first := words[0]; isCommand(first) || strings.HasPrefix(first, "./") || strings.HasPrefix(first, "../") {
		return nil, ambiguous(quote(first)+" could be a command or another name",
			"to run it", slices.Concat(r.names, []string{"--"}, words),
			"to lock it", slices.Concat(r.withNameFlags(words[:dash]), words[dash:]))
	}
	return r.readNames(words)
}

// readNames reads more names and flags, then --, and then the command.
func (r *runner) readNames(words []string) (command []string, err error) {
	for dashed := false; !dashed && len(words) > 0; {
		r.names = append(r.names, words[0])
		named := len(r.named)
		if words, dashed, err = r.parseFlags(words[1:]); err != nil {
			return nil, err
		}
		r.names = append(r.names, r.named[named:]...)
	}
	return words, nil
}

// checkBareCommand checks a line without --, of which command is the end.
func (r *runner) checkBareCommand(words, command []string) error {
	if os.Getenv(tokenVariable) != "" && isCommand(words[0]) && len(words) > 1 {
		return ambiguous("with "+tokenVariable+" set, "+quote(words[0])+" could be a command or a name",
			"to run it under the token", slices.Concat([]string{"--"}, words),
			"to lock it", slices.Concat([]string{"--name"}, words[:len(words)-len(command)], dashBefore(command)))
	}
	for i, word := range command {
		flag, value := findFlag(r.flags, word)
		if i == 0 || flag == nil || flag.Name == "help" {
			continue
		}
		end := i + 1
		if value == "" && flag.NoOptDefVal == "" {
			end = min(end+1, len(command))
		}
		ours := slices.Concat(command[i:end], r.names, []string{"--"}, command[:i], command[end:])
		if flag.Name == "command" {
			ours = slices.Concat(r.withNameFlags(command[:i]), command[i:])
		}
		return ambiguous(quote(hideURLs(word))+" could be the command's flag or holdfast's",
			"for the command's", slices.Concat(r.names, []string{"--"}, command), "for holdfast's", ours)
	}
	return nil
}

func dashBefore(command []string) []string {
	if len(command) == 0 {
		return nil
	}
	return slices.Concat([]string{"--"}, command)
}

// withNameFlags spells the names so far, and those among more, with --name.
func (r *runner) withNameFlags(more []string) (words []string) {
	isValue := false
	for _, word := range slices.Concat(r.names, more) {
		if !isValue && !strings.HasPrefix(word, "-") {
			words = append(words, "--name")
		}
		words = append(words, word)
		flag, value := findFlag(r.flags, word)
		isValue = flag != nil && flag.NoOptDefVal == "" && value == ""
	}
	return words
}

func isCommand(word string) bool {
	_, err := supervise.Find([]string{word})
	return err == nil
}

func ambiguous(doubt, one string, oneWords []string, other string, otherWords []string) error {
	return usagef("%s; keep any other flags, and write\n  %s: holdfast run %s\n  %s: holdfast run %s",
		doubt, one, shellWords(oneWords), other, shellWords(otherWords))
}

// shellWords writes words as one would type them, for a message.
func shellWords(words []string) string {
	typed := make([]string, len(words))
	for i, word := range words {
		typed[i] = hideURLs(word)
		if word == "" || strings.ContainsFunc(word, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=,@%+", r)
		}) {
			typed[i] = "'" + strings.ReplaceAll(typed[i], "'", `'\''`) + "'"
		}
	}
	return strings.Join(typed, " ")
}

// findFlag returns the flag that a word sets, or the last if it sets several, and any value
// within the word. A value counts after a letter only if it is a number: -czf is not ours.
func findFlag(flags *pflag.FlagSet, word string) (flag *pflag.Flag, value string) {
	if long, ok := strings.CutPrefix(word, "--"); ok {
		name, value, _ := strings.Cut(long, "=")
		return flags.Lookup(name), value
	}
	letters, ok := strings.CutPrefix(word, "-")
	for ok && letters != "" {
		if flag, letters = flags.ShorthandLookup(letters[:1]), letters[1:]; flag == nil {
			break
		}
		if flag.NoOptDefVal == "" {
			if value = strings.TrimPrefix(letters, "="); value != "" && !strings.ContainsAny(value[:1], ".0123456789") {
				return nil, ""
			}
			break
		}
	}
	return flag, value
}

// checkStrayUnit refuses "--once 1 day report", which would mean one second and a lock on "day",
// and likewise "--once 1h 30m report". line is the command line as it was typed.
func (r *request) checkStrayUnit(line []string) error {
	for i := 0; i < len(line) && line[i] != "--"; i++ {
		flag, value := findFlag(r.flags, line[i])
		if flag == nil || flag.NoOptDefVal != "" {
			continue
		}
		if value == "" && i+1 < len(line) {
			i++
			value = line[i]
		}
		d, isDuration := flag.Value.(*duration)
		if !isDuration || d.value == 0 || i+1 == len(line) || !slices.Contains(r.names, line[i+1]) {
			continue
		}
		next, joined := line[i+1], value+line[i+1]
		if i+2 < len(line) && endpoint.IsUnit(line[i+2]) && hasUnit(value) && !hasUnit(next) {
			joined += line[i+2] // as in 1h 30 m
		}
		_, err := endpoint.ParseDuration(joined)
		if !hasUnit(value) && endpoint.IsUnit(next) || err == nil && hasUnit(value) && hasUnit(joined[len(value):]) && !endpoint.IsUnit(next) {
			return usagef("%s looks like a part of --%s: write a duration without a space, as in --%[2]s %s; if it is a lock's name, write --name %s",
				quote(next), flag.Name, cmp.Or(validDuration(joined), "30d"), shellWords([]string{next}))
		}
	}
	return nil
}

func hasUnit(s string) bool { return strings.ContainsFunc(s, unicode.IsLetter) }

func validDuration(s string) string {
	if _, err := endpoint.ParseDuration(s); err != nil {
		return ""
	}
	return s
}
