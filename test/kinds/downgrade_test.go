package kinds_test

import (
	"context"

	"github.com/holdfast/holdfast"
)

func downgradeLetsNoWriterIn(w *world) {
	c, other := w.client(), w.client()
	writer := w.take(c.Mutex("book"))
	nextReader := w.queue(c, other.Shared("book"), "book", 1)
	nextWriter := w.queue(c, other.Mutex("book"), "book", 2)

	reader, err := writer.Downgrade(w.ctx)
	w.ok(err)
	w.is(writer.Context().Err(), context.Canceled)
	w.ok(writer.Release(w.ctx)) // as a deferred call would
	joined := w.await(nextReader)
	if got := outline(w.status(c, "book")); got != "[shared shared], 1 waiting, ran false" || reader.Fence() <= writer.Fence() {
		w.Fatalf("the lock is %s, and fence %d follows %d", got, reader.Fence(), writer.Fence())
	}
	if held, _ := holdfast.Holding(reader.Context(), "book"); held != reader {
		w.Fatal("the reader's context does not hold the name")
	}
	w.ok(joined.Release(w.ctx))
	w.ok(reader.Extend(w.ctx, shortTTL))
	w.ok(reader.Release(w.ctx))
	w.await(nextWriter)
}
