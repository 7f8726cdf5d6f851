package acquire

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/fault"
)

func TestTallyDecidesOnceAndAsSoonAsItCan(t *testing.T) {
	outcomes := map[rune]error{'y': nil, 'b': &fault.Busy{}, 'l': errGone, 'o': fault.ErrNoAnswer, 'u': fault.ErrUnsafeServer}
	for _, c := range []struct {
		need, of int
		answers  string // yes, busy, lost, outage or unsafe
		want     error
		after    int // answers
		lingers  bool
	}{
		{need: 2, of: 3, answers: "yyb", after: 2},
		{need: 2, of: 3, answers: "oyy", after: 3},
		{need: 2, of: 3, answers: "lyy", after: 3},
		{need: 2, of: 3, answers: "bby", want: fault.ErrBusy, after: 2},
		{need: 2, of: 3, answers: "ybo", want: fault.ErrBusy, after: 3},
		{need: 2, of: 3, answers: "yb", want: fault.ErrBusy, after: 2, lingers: true},
		{need: 2, of: 3, answers: "lly", want: fault.ErrLost, after: 2},
		{need: 2, of: 3, answers: "ylo", want: fault.ErrUnavailable, after: 3}, // The silent one may still have it.
		{need: 2, of: 3, answers: "uoy", want: fault.ErrUnavailable, after: 2},
		{need: 2, of: 3, answers: "uuy", want: fault.ErrUnsafeServer, after: 2},
		{need: 3, of: 5, answers: "yoboy", want: fault.ErrBusy, after: 5},
		{need: 3, of: 3, answers: "yly", want: fault.ErrLost, after: 2},
		{need: 3, of: 3, answers: "yyy", after: 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			verdicts, decidedAfter := make(chan error, 8), 0
			count := &tally{need: c.need, of: c.of, decide: func(err error) { verdicts <- err }}
			for i, answer := range c.answers {
				if count.add(outcomes[answer]); decidedAfter == 0 && len(verdicts) > 0 {
					decidedAfter = i + 1
				}
			}
			time.Sleep(2 * linger)
			if len(verdicts) != 1 {
				t.Fatalf("%d of %d, %s: %d verdicts", c.need, c.of, c.answers, len(verdicts))
			}
			if err := <-verdicts; !errors.Is(err, c.want) || c.lingers != (decidedAfter == 0) || !c.lingers && decidedAfter != c.after {
				t.Errorf("%d of %d, %s: %v after %d answers, want %v after %d", c.need, c.of, c.answers, err, decidedAfter, c.want, c.after)
			}
		})
	}
}
