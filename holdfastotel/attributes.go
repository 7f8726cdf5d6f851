package holdfastotel

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast"
)

const (
	kindKey    attribute.Key = "holdfast.kind"
	nameKey    attribute.Key = "holdfast.name"
	namesKey   attribute.Key = "holdfast.names"
	fenceKey   attribute.Key = "holdfast.fence"
	outcomeKey attribute.Key = "holdfast.outcome"
	errorKey   attribute.Key = "error.type"

	maxSpanNames = 16
)

// An outcome is how a wait or a hold ended.
type outcome struct {
	name  string
	fault bool // as opposed to an ordinary part of locking
}

var (
	granted  = outcome{name: "granted"}
	released = outcome{name: "released"}
	unknown  = outcome{name: "error", fault: true}
)

// failures is in order of precedence, since a wait that ran out matches its context's error too.
var failures = []struct {
	err error
	outcome
}{
	{holdfast.ErrBusy, outcome{name: "busy"}},
	{holdfast.ErrLost, outcome{name: "lost", fault: true}},
	{holdfast.ErrUnavailable, outcome{name: "unavailable", fault: true}},
	{holdfast.ErrUnsafeServer, outcome{name: "unsafe_server", fault: true}},
	{holdfast.ErrDeadlock, outcome{name: "deadlock", fault: true}},
	{holdfast.ErrInvalid, outcome{name: "invalid", fault: true}},
	{holdfast.ErrClosed, outcome{name: "closed", fault: true}},
	{context.Canceled, outcome{name: "cancelled"}},
}

func outcomeOf(err error) outcome {
	for _, failure := range failures {
		if errors.Is(err, failure.err) {
			return failure.outcome
		}
	}
	return unknown
}

// attributes has error.type only for a fault, as OpenTelemetry's conventions ask.
func (o outcome) attributes() []attribute.KeyValue {
	name := outcomeKey.String(o.name)
	switch {
	case o == unknown:
		return []attribute.KeyValue{name, errorKey.String("_OTHER")}
	case o.fault:
		return []attribute.KeyValue{name, errorKey.String(o.name)}
	}
	return []attribute.KeyValue{name}
}

func spanAttributes(req holdfast.Request) []attribute.KeyValue {
	names := make([]string, min(len(req.Names), maxSpanNames))
	for i := range names {
		names[i] = exportable(req.Names[i])
	}
	return []attribute.KeyValue{kindKey.String(req.Kind.String()), namesKey.StringSlice(names)}
}

func (o *Observer) metricAttributes(req holdfast.Request) []attribute.KeyValue {
	kind := kindKey.String(req.Kind.String())
	if o.nameLabel == nil {
		return []attribute.KeyValue{kind}
	}
	labels := make([]string, len(req.Names))
	for i, name := range req.Names {
		labels[i] = exportable(o.nameLabel(name))
	}
	slices.Sort(labels)
	return []attribute.KeyValue{kind, nameKey.String(strings.Join(slices.Compact(labels), ","))}
}

// exportable makes text of a name, which may be any bytes. OTLP refuses a whole batch for one
// string that is not UTF-8.
func exportable(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
