// Package holdfastotel reports a holdfast client's locking to OpenTelemetry.
//
//	locks := holdfast.New(rdb, holdfast.WithObserver(holdfastotel.New()))
//
// # Spans
//
// Each request has a span, holdfast.lock, that lasts until it fails or its lease ends. The work
// done under the lease runs inside it, after the child span holdfast.wait. The span has the
// attributes holdfast.names (the first 16), holdfast.kind, holdfast.fence and holdfast.outcome.
// Its status is an error unless the outcome is released, busy or cancelled. An error also sets
// error.type: to the outcome, or to _OTHER if that is just "error".
//
// # Metrics
//
//	holdfast.requests       counter           requests that are over, by outcome
//	holdfast.wait.duration  histogram, in s   from a request to its grant or failure, by outcome
//	holdfast.hold.duration  histogram, in s   from a grant to its end, by outcome
//	holdfast.lease.active   up-down counter   leases held now
//	holdfast.lease.lost     counter           leases that ended before they were released
//
// All have the attribute holdfast.kind: mutex, shared or semaphore. The holdfast.outcome of a
// request is granted, busy, cancelled, unavailable, unsafe_server, deadlock, invalid, closed, lost
// (a stale token) or error. That of a hold is released or lost; a lease that is detached counts as
// released. Wherever the outcome is an error, error.type is set as on the span. Names are often
// unbounded, so metrics carry them only under [WithNameLabel].
package holdfastotel

import (
	"cmp"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast"
)

const scope = "github.com/holdfast/holdfast/holdfastotel"

// The default buckets are meant for milliseconds. These span a free lock and a long job.
var buckets = metric.WithExplicitBucketBoundaries(
	0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)

// An Option changes where an [Observer] reports, or what.
type Option func(*config)

type config struct {
	tracers   trace.TracerProvider
	meters    metric.MeterProvider
	nameLabel func(string) string
}

// WithTracerProvider sends spans to a provider other than the global one.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracers = provider }
}

// WithMeterProvider sends metrics to a provider other than the global one.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithNameLabel gives metrics the attribute holdfast.name, which label makes of a lock's name.
// Each value is a time series, so label should have few: "order" for "order:42", say. A lock on
// several names gets their distinct labels, sorted and joined by commas.
func WithNameLabel(label func(name string) string) Option {
	return func(c *config) { c.nameLabel = label }
}

// An Observer turns requests and leases into spans and metrics. Clients may share one.
type Observer struct {
	tracer    trace.Tracer
	nameLabel func(string) string

	requests, lost metric.Int64Counter
	held           metric.Int64UpDownCounter
	wait, hold     metric.Float64Histogram
}

var _ holdfast.Observer = (*Observer)(nil)

// New returns an observer for [holdfast.WithObserver]. Trouble with an instrument goes to
// OpenTelemetry's error handler, and never stops locking.
func New(opts ...Option) *Observer {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	o := &Observer{tracer: cmp.Or(c.tracers, otel.GetTracerProvider()).Tracer(scope), nameLabel: c.nameLabel}
	meter := cmp.Or(c.meters, otel.GetMeterProvider()).Meter(scope)

	var errs [5]error
	o.requests, errs[0] = meter.Int64Counter("holdfast.requests",
		metric.WithUnit("{request}"), metric.WithDescription("Requests for a lock that were granted or failed."))
	o.wait, errs[1] = meter.Float64Histogram("holdfast.wait.duration",
		metric.WithUnit("s"), metric.WithDescription("Time from a request to its grant or failure."), buckets)
	o.hold, errs[2] = meter.Float64Histogram("holdfast.hold.duration",
		metric.WithUnit("s"), metric.WithDescription("Time from a grant to its release or loss."), buckets)
	o.held, errs[3] = meter.Int64UpDownCounter("holdfast.lease.active",
		metric.WithUnit("{lease}"), metric.WithDescription("Leases held now."))
	o.lost, errs[4] = meter.Int64Counter("holdfast.lease.lost",
		metric.WithUnit("{lease}"), metric.WithDescription("Leases that ended before they were released."))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
	}
	return o
}
