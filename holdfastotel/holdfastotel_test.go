package holdfastotel_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfastotel"
	"github.com/holdfast/holdfast/holdfasttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is an observed client, and what has been recorded of it.
type rig struct {
	*testing.T
	server   *holdfasttest.Server
	locks    *holdfast.Client
	observer *holdfastotel.Observer
	tracers  *sdktrace.TracerProvider
	spans    *tracetest.SpanRecorder
	reader   *sdkmetric.ManualReader
}

func newRig(t *testing.T, opts ...holdfastotel.Option) *rig {
	r := &rig{T: t, server: holdfasttest.New(t), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.observer = holdfastotel.New(append(opts,
		holdfastotel.WithTracerProvider(r.tracers),
		holdfastotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))))...)
	r.locks = r.server.Client(holdfast.WithObserver(r.observer))
	return r
}

func (r *rig) expect(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got the error %v, want %v", err, want)
	}
}

func (r *rig) take(lock *holdfast.Lock) *holdfast.Lease {
	r.Helper()
	lease, err := lock.Acquire(r.Context())
	r.expect(err, nil)
	return lease
}

// collect returns each series' count and each histogram's seconds, under keys such as
// "requests kind=mutex,outcome=busy".
func (r *rig) collect() (counts map[string]int64, seconds map[string]float64) {
	r.Helper()
	var data metricdata.ResourceMetrics
	r.expect(r.reader.Collect(r.Context(), &data), nil)
	counts, seconds = map[string]int64{}, map[string]float64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		series := func(labels attribute.Set) string {
			return strings.ReplaceAll(m.Name+" "+labels.Encoded(attribute.DefaultEncoder()), "holdfast.", "")
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				counts[series(point.Attributes)] = point.Value
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				counts[series(point.Attributes)], seconds[series(point.Attributes)] = int64(point.Count), point.Sum
			}
		}
	}
	return counts, seconds
}

func (r *rig) expectCounts(want map[string]int64) {
	r.Helper()
	if got, _ := r.collect(); !maps.Equal(got, want) {
		r.Errorf("the metrics are\n%v, want\n%v", got, want)
	}
}

// span returns the last span of that name to have ended.
func (r *rig) span(name string) sdktrace.ReadOnlySpan {
	r.Helper()
	for _, span := range slices.Backward(r.spans.Ended()) {
		if span.Name() == name {
			return span
		}
	}
	r.Fatalf("no span named %s has ended", name)
	return nil
}

func (r *rig) lockAttribute(key attribute.Key) attribute.Value {
	r.Helper()
	attributes := attribute.NewSet(r.span("holdfast.lock").Attributes()...)
	value, _ := attributes.Value(key)
	return value
}

func (r *rig) expectOutcome(outcome string, status codes.Code) {
	r.Helper()
	gotOutcome, gotStatus := r.lockAttribute("holdfast.outcome").AsString(), r.span("holdfast.lock").Status().Code
	if gotOutcome != outcome || gotStatus != status {
		r.Errorf("the span ended as %s with the status %v, want %s with %v", gotOutcome, gotStatus, outcome, status)
	}
}

func TestWorkRunsInsideTheLocksSpan(t *testing.T) {
	r := newRig(t)
	tracer := r.tracers.Tracer("test")
	ctx, request := tracer.Start(t.Context(), "request")
	var fence int64
	r.expect(r.locks.Mutex("a").Do(ctx, func(ctx context.Context) error {
		lease, _ := holdfast.FromContext(ctx)
		fence = lease.Fence()
		_, work := tracer.Start(ctx, "work")
		work.End()
		return nil
	}), nil)
	request.End()

	for child, parent := range map[string]string{"holdfast.lock": "request", "holdfast.wait": "holdfast.lock", "work": "holdfast.lock"} {
		if !r.span(child).Parent().Equal(r.span(parent).SpanContext()) {
			t.Errorf("%s is not a child of %s", child, parent)
		}
	}
	if r.span("holdfast.wait").EndTime().After(r.span("work").StartTime()) {
		t.Error("the wait's span ran on into the work")
	}
	if got := r.lockAttribute("holdfast.fence").AsInt64(); got != fence {
		t.Errorf("the span's fence is %d, want %d", got, fence)
	}
	r.expectOutcome("released", codes.Unset)
}

func TestMetricsCountEachLeaseOnce(t *testing.T) {
	r := newRig(t)
	r.take(r.locks.Shared("held"))
	r.expect(r.take(r.locks.Mutex("released")).Release(t.Context()), nil)
	lost := r.take(r.locks.Mutex("lost"))
	r.server.Lose("lost")
	r.expect(lost.Release(t.Context()), holdfast.ErrLost)
	r.expectOutcome("lost", codes.Error)
	_, err := r.locks.Mutex("held").TryAcquire(t.Context())
	r.expect(err, holdfast.ErrBusy)

	r.expectCounts(map[string]int64{
		"requests kind=shared,outcome=granted":                  1,
		"requests kind=mutex,outcome=granted":                   2,
		"requests kind=mutex,outcome=busy":                      1,
		"wait.duration kind=shared,outcome=granted":             1,
		"wait.duration kind=mutex,outcome=granted":              2,
		"wait.duration kind=mutex,outcome=busy":                 1,
		"hold.duration kind=mutex,outcome=released":             1,
		"hold.duration error.type=lost,kind=mutex,outcome=lost": 1,
		"lease.active kind=shared":                              1,
		"lease.active kind=mutex":                               0,
		"lease.lost kind=mutex":                                 1,
	})
}

func TestWaitAndHoldAreTimedApartInSeconds(t *testing.T) {
	const pause = 50 * time.Millisecond
	r := newRig(t)
	rival := r.take(r.server.Client().Mutex("a"))
	start := time.Now()
	time.AfterFunc(2*pause, func() { _ = rival.Release(t.Context()) })
	lease := r.take(r.locks.Mutex("a"))
	time.Sleep(pause)
	r.expect(lease.Release(t.Context()), nil)
	elapsed := time.Since(start).Seconds()

	_, seconds := r.collect()
	wait, hold := seconds["wait.duration kind=mutex,outcome=granted"], seconds["hold.duration kind=mutex,outcome=released"]
	if wait <= 0 || hold < pause.Seconds() || wait+hold > elapsed {
		t.Errorf("a wait of %v s and a hold of %v s were recorded in %v s", wait, hold, elapsed)
	}
}

func TestEachFailureHasItsOutcome(t *testing.T) {
	for _, c := range []struct {
		err     error
		outcome string
		status  codes.Code
	}{
		{errors.Join(holdfast.ErrBusy, context.DeadlineExceeded), "busy", codes.Unset},
		{context.Canceled, "cancelled", codes.Unset},
		{errors.Join(holdfast.ErrUnavailable, context.Canceled), "unavailable", codes.Error},
		{holdfast.ErrUnsafeServer, "unsafe_server", codes.Error},
		{holdfast.ErrDeadlock, "deadlock", codes.Error},
		{holdfast.ErrInvalid, "invalid", codes.Error},
		{holdfast.ErrClosed, "closed", codes.Error},
		{holdfast.ErrLost, "lost", codes.Error},
		{errors.New("unheard of"), "error", codes.Error},
	} {
		t.Run(c.outcome, func(t *testing.T) {
			r := newRig(t)
			_, observation := r.observer.Observe(t.Context(), holdfast.Request{Names: []string{"a"}, Kind: holdfast.KindSemaphore})
			observation.Failed(c.err)
			r.expectOutcome(c.outcome, c.status)
			labels, errorType := "kind=semaphore,outcome="+c.outcome, ""
			if c.status == codes.Error {
				errorType = strings.Replace(c.outcome, "error", "_OTHER", 1)
				labels = "error.type=" + errorType + "," + labels
			}
			if got := r.lockAttribute("error.type").AsString(); got != errorType {
				t.Errorf("the span's error.type is %q, want %q", got, errorType)
			}
			r.expectCounts(map[string]int64{"requests " + labels: 1, "wait.duration " + labels: 1})
		})
	}
}

func TestNameLabelGroupsNames(t *testing.T) {
	r := newRig(t, holdfastotel.WithNameLabel(func(name string) string {
		family, _, _ := strings.Cut(name, ":")
		return family
	}))
	r.take(r.locks.Mutex("order:1"))
	r.take(r.locks.Multi([]string{"order:2", "order:3"}))
	r.take(r.locks.Multi([]string{"order:4", "cart:1"}))

	counts, _ := r.collect()
	if counts["lease.active kind=mutex,name=order"] != 2 || counts[`lease.active kind=mutex,name=cart\,order`] != 1 {
		t.Errorf("the metrics are %v", counts)
	}
}

func TestSpansHaveFewNamesAndOnlyText(t *testing.T) {
	r := newRig(t)
	names := []string{"raw\xff"}
	for i := range 100 {
		names = append(names, fmt.Sprint(i))
	}
	r.expect(r.take(r.locks.Multi(names)).Release(t.Context()), nil)

	want := append([]string{"raw\uFFFD"}, names[1:16]...)
	if got := r.lockAttribute("holdfast.names").AsStringSlice(); !slices.Equal(got, want) {
		t.Errorf("the span's names are %q, want %q", got, want)
	}
}

func TestLockingWorksWithoutProviders(t *testing.T) {
	locks := holdfasttest.New(t).Client(holdfast.WithObserver(holdfastotel.New()))
	if err := locks.Mutex("a").Do(t.Context(), context.Context.Err); err != nil {
		t.Error(err)
	}
}
