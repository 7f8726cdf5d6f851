package holdfastotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast"
)

// Observe implements [holdfast.Observer].
func (o *Observer) Observe(ctx context.Context, req holdfast.Request) (context.Context, holdfast.Observation) {
	ctx, lockSpan := o.tracer.Start(ctx, "holdfast.lock", trace.WithAttributes(spanAttributes(req)...))
	_, waitSpan := o.tracer.Start(ctx, "holdfast.wait")
	return ctx, &observation{
		observer: o,
		ctx:      context.WithoutCancel(ctx),
		lockSpan: lockSpan,
		waitSpan: waitSpan,
		labels:   o.metricAttributes(req),
		since:    time.Now(),
	}
}

// An observation follows one request. Its methods are called one after another.
type observation struct {
	observer           *Observer
	ctx                context.Context //nolint:containedctx // It ties measurements to the trace.
	lockSpan, waitSpan trace.Span
	labels             []attribute.KeyValue
	since              time.Time // of the wait, and then of the hold
}

func (o *observation) Failed(err error) {
	outcome := outcomeOf(err)
	o.endWait(outcome)
	o.endLock(outcome, err)
}

func (o *observation) Granted(lease *holdfast.Lease) {
	o.endWait(granted)
	o.since = time.Now()
	o.lockSpan.SetAttributes(fenceKey.Int64(lease.Fence()))
	o.observer.held.Add(o.ctx, 1, o.labelled())
}

func (o *observation) Ended(loss error) {
	outcome, labels := released, o.labelled()
	if loss != nil {
		outcome = outcomeOf(loss)
		o.observer.lost.Add(o.ctx, 1, labels)
	}
	o.observer.held.Add(o.ctx, -1, labels)
	o.observer.hold.Record(o.ctx, time.Since(o.since).Seconds(), o.labelled(outcome.attributes()...))
	o.endLock(outcome, loss)
}

func (o *observation) endWait(outcome outcome) {
	labels := o.labelled(outcome.attributes()...)
	o.observer.requests.Add(o.ctx, 1, labels)
	o.observer.wait.Record(o.ctx, time.Since(o.since).Seconds(), labels)
	o.waitSpan.End()
}

func (o *observation) endLock(outcome outcome, err error) {
	o.lockSpan.SetAttributes(outcome.attributes()...)
	if outcome.fault {
		o.lockSpan.SetStatus(codes.Error, exportable(err.Error()))
	}
	o.lockSpan.End()
}

func (o *observation) labelled(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(more, o.labels...)...))
}
