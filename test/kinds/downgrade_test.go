package kinds_test

import (
	"context"

	"github.com/holdfast/holdfast"
)

func downgradeLetsNoWriterIn(w *world) {
	c, other := w.client(), w.client()
	writer := w.Take(c.Mutex("book"))
	nextReader := w.queue(c, other.Shared("book"), "book", 1)
	nextWriter := w.queue(c, other.Mutex("book"), "book", 2)

	reader, err := writer.Downgrade(w.Ctx)
	w.OK(err)
	w.Is(writer.Context().Err(), context.Canceled)
	w.OK(writer.Release(w.Ctx)) // as a deferred call would
	joined := w.await(nextReader)
	if got := outline(w.status(c, "book")); got != "[shared shared], 1 waiting, ran false" || reader.Fence() <= writer.Fence() {
		w.Fatalf("the lock is %s, and fence %d follows %d", got, reader.Fence(), writer.Fence())
	}
	if held, _ := holdfast.Holding(reader.Context(), "book"); held != reader {
		w.Fatal("the reader's context does not hold the name")
	}
	w.OK(joined.Release(w.Ctx))
	w.OK(reader.Extend(w.Ctx, shortTTL))
	w.OK(reader.Release(w.Ctx))
	w.await(nextWriter)
}
