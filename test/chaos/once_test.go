package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
)

const (
	// jobInterval is how often a new job comes up.
	jobInterval = 400 * time.Millisecond

	// remembered outlasts a round.
	remembered = 5 * time.Minute
)

var errJobFailed = errors.New("the job failed")

// A schedule is jobs that must each succeed only once.
type schedule struct {
	*workload
	kind  string
	began time.Duration

	mu       sync.Mutex
	attempts map[string][]attempt // by name
}

// An attempt is one call that runs a job unless it has been run.
type attempt struct {
	span
	ran, succeeded bool // the function
	err            error
}

func newSchedule(w *workload, kind string) *schedule {
	return &schedule{workload: w, kind: kind, began: w.history.now(), attempts: map[string][]attempt{}}
}

// next returns the name of the newest job or, half of the time, of any so far.
func (s *schedule) next() string {
	i := int((s.history.now() - s.began) / jobInterval)
	if rand.IntN(2) == 0 {
		i = rand.IntN(i + 1)
	}
	return fmt.Sprint(s.kind, "-", s.round, "-", i)
}

// try passes a job, which sometimes fails, to a function that may run it.
func (s *schedule) try(w *worker, name string, run func(ctx context.Context, job func(context.Context) error) error) attempt {
	a := attempt{span: span{from: s.history.now()}}
	_, a.err = call(w, maxPause, func(ctx context.Context) (any, error) {
		return nil, run(ctx, func(ctx context.Context) error {
			w.inside(ctx, a.from, upTo(jobInterval/8))
			if a.ran, a.succeeded = true, rand.IntN(5) > 0; !a.succeeded {
				return errJobFailed
			}
			return nil
		})
	})
	a.to = s.history.now()
	w.expect(a.err, errJobFailed, holdfast.ErrBusy, holdfast.ErrLost, holdfast.ErrUnavailable, context.Canceled)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts[name] = append(s.attempts[name], a)
	return a
}

// audit wants no run after one that was recorded, and no skip before one has succeeded.
func (s *schedule) audit() {
	for name, attempts := range s.attempts {
		for _, a := range attempts {
			switch {
			case a.err != nil:
			case a.ran:
				s.history.count(s.kind + " runs")
				for _, later := range attempts {
					if later.ran && later.from > a.to {
						s.history.suspect(losesData, span{a.from, later.to}, "%s was recorded at %v, and ran again", name, a.to)
					}
				}
			case slices.ContainsFunc(attempts, func(other attempt) bool { return other.succeeded && other.from < a.to }):
				s.history.count(s.kind + " skips")
			default:
				s.t.Errorf("%s was skipped at %v, before any run had succeeded", name, a.to)
			}
		}
	}
}

func runJobsOnce(w *workload) trade {
	s := newSchedule(w, "once")
	return trade{audit: s.audit, work: func(w *worker) {
		name := s.next()
		once := func(c *holdfast.Client) {
			var ran bool
			a := s.try(w, name, func(ctx context.Context, job func(context.Context) error) (err error) {
				ran, err = c.Mutex(name).Once(ctx, remembered, job)
				return err
			})
			if ran != a.ran {
				w.t.Errorf("Once returned %t and %v for %s, and whether it ran the job is %t", ran, a.err, name, a.ran)
			}
		}
		if rand.IntN(10) == 0 {
			w.visit(once)
		} else {
			once(w.site.client)
		}
	}}
}
