package main

import (
	"regexp"
	"strings"
)

// reason is an error's message without the library's prefix, and in the command's terms.
func reason(err error) string {
	return inCommandTerms(strings.TrimPrefix(err.Error(), "holdfast: "))
}

// inCommandTerms rewrites the parts of a message that speak to a Go programmer.
func inCommandTerms(text string) string {
	for _, rule := range []struct{ inGo, inCommand string }{
		{`\w+\(\w*\) \(URL: (\w+=\w+)\)`, "$1 in the URL"},
		{`use a [^,]+, or (a redis\+\w+:// URL)`, "use $1"},
		{`, and leave ReplicaOnly and ReadOnly off`, ""},
		{`Any (is not offered)`, "--any $1"},
		{`Once (is not offered)`, "--once $1"},
		{`Forget (is not offered)`, "forget $1"},
		{`offers only Mutex and Multi`, "offers no --shared or --limit"},
	} {
		text = regexp.MustCompile(rule.inGo).ReplaceAllString(text, rule.inCommand)
	}
	return text
}
