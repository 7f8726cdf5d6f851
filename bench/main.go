// Bench measures holdfast beside redsync, bsm/redislock and rueidislock, on Redis servers that it
// starts itself. It prints the figures as Markdown on stdout, and progress and missed targets on
// stderr. With -faults it shows instead whether each library keeps to one holder through some faults.
//
//	go run . -out ../docs/img
//	go run . -run '^own-256/loopback' -cpuprofile cpu.prof
//	go run . -faults
//
// It needs Linux or macOS, with redis-server and redis-cli on PATH. The workloads and their
// targets are in rows.go. An error or a breach of exclusion fails its row and makes the exit status
// 1. A missed target does not.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

type settings struct {
	rounds     int
	roundTime  time.Duration
	holdTime   time.Duration
	cpuProfile string
	chartDir   string
	chartType  string
}

func main() {
	var set settings
	flag.IntVar(&set.rounds, "rounds", 5, "rounds of which to take the median")
	flag.DurationVar(&set.roundTime, "time", 300*time.Millisecond, "how long each entrant runs in a round")
	flag.DurationVar(&set.holdTime, "hold", ttl, "how long clients that only hold or wait are watched")
	flag.StringVar(&set.cpuProfile, "cpuprofile", "", "write a profile of holdfast's side to `file`")
	flag.StringVar(&set.chartDir, "out", "", "draw charts in `dir`")
	flag.StringVar(&set.chartType, "format", "svg", "of the charts: svg or png")
	pattern := flag.String("run", "", "measure only the rows that match `regexp`")
	list := flag.Bool("list", false, "name the rows, and measure nothing")
	faults := flag.Bool("faults", false, "print the table of faults, and measure nothing else")
	flag.Parse()
	log.SetFlags(log.Ltime)
	logging.Disable() // go-redis would report each dial that fails in an outage

	selection, err := regexp.Compile(*pattern)
	if err != nil {
		log.Fatalf("-run: %v", err)
	}
	selected := slices.DeleteFunc(contests(), func(c *contest) bool { return !selection.MatchString(c.id()) })
	switch {
	case len(selected) == 0:
		log.Fatalf("no row matches %q: see -list", *pattern)
	case set.rounds < 1 || set.roundTime <= 0 || set.holdTime <= 0:
		log.Fatal("-rounds, -time and -hold must be positive")
	case *faults:
		if err := runFaults(); err != nil {
			log.Fatal(err)
		}
	case *list:
		for _, c := range selected {
			fmt.Printf("%-28s%s\n", c.id(), c.title)
		}
	default:
		if err := run(set, selected); err != nil {
			log.Fatal(err)
		}
	}
}

func run(set settings, selected []*contest) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return catch(func(s *scope) {
		r := &runner{settings: set, command: sync.OnceValue(func() string { return buildCommand(ctx, s) })}
		preamble := describeSetup(ctx, set)
		r.run(ctx, selected)
		finished := slices.DeleteFunc(slices.Clone(selected), func(c *contest) bool { return c.err != nil })
		fmt.Print(preamble, "\n", comparisonTable(selected), "\n", figureTable(finished))
		logMisses(finished)
		if set.cpuProfile != "" {
			s.must(r.profiler.save(set.cpuProfile))
		}
		if set.chartDir != "" {
			s.must(drawCharts(set.chartDir, set.chartType, finished))
		}
		if failed := len(selected) - len(finished); failed > 0 {
			s.Fatalf("%d of %d rows failed", failed, len(selected))
		}
	})
}
