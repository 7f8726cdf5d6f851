package chaos_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/holdfast/holdfast/internal/redistest"
)

// A linkFault comes between one site and its servers.
type linkFault struct {
	name  string
	apply func(*redistest.Proxy)
}

const repeatScripts = "repeat scripts on"

var linkFaults = []linkFault{
	{"freeze", (*redistest.Proxy).Freeze},
	{"black-hole", (*redistest.Proxy).Blackhole},
	{"refuse", (*redistest.Proxy).Refuse},
	{"cut", (*redistest.Proxy).Cut},
	{"silence", (*redistest.Proxy).Silence},
	{"slow down", func(p *redistest.Proxy) { p.Delay(shortTTL / 10) }},
	{"drop replies on", func(p *redistest.Proxy) {
		for range 20 {
			p.DropReply(someScripts(100))
		}
	}},
	{repeatScripts, func(p *redistest.Proxy) { p.Replay(someScripts(2)) }},
	{"delay scripts on", func(p *redistest.Proxy) { p.DelayCommands(someScripts(20), shortTTL) }},
	{"swallow messages on", (*redistest.Proxy).SwallowMessages},
}

// someScripts matches one script in n.
func someScripts(n int) redistest.Matcher {
	return func(c redistest.Command) bool { return redistest.Scripts(c) && rand.IntN(n) == 0 }
}

// at aims the fault at all of a site's links or, half of the time, at some.
func (f linkFault) at(s *site, rng *rand.Rand) fault {
	all := s.network.Proxies()
	links := all
	if rng.IntN(2) == 0 {
		links = someOf(rng, all, len(all))
	}
	return fault{
		name:   fmt.Sprintf("%s %d/%d links of %s", f.name, len(links), len(all), s.name),
		inject: func(*wave) func() { return breakAll(links, f.apply, (*redistest.Proxy).Restore) },
	}
}

// breakAll applies a fault to each target, and returns what mends them.
func breakAll[T any](targets []T, apply, mend func(T)) (heal func()) {
	for _, target := range targets {
		apply(target)
	}
	return func() {
		for _, target := range targets {
			mend(target)
		}
	}
}
