package embedded_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/embedded"
)

func TestLongPipelineMayBeWrittenBeforeAnyReplyIsRead(t *testing.T) {
	const commands = 10_000
	server, err := embedded.New()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	conn, err := server.Dial(t.Context(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	if _, err := io.WriteString(conn, strings.Repeat("*1\r\n$4\r\nPING\r\n", commands)); err != nil {
		t.Fatal(err)
	}
	want := strings.Repeat("+PONG\r\n", commands)
	if got, err := io.ReadAll(io.LimitReader(conn, int64(len(want)))); string(got) != want {
		t.Fatalf("read %d bytes of %d, and then %v", len(got), len(want), err)
	}
}
