package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tus/tusd/v2/pkg/handler"

	"github.com/holdfast/holdfast/holdfasttest"
)

func send(t *testing.T, method, url, header, value string, body io.Reader) (status int, reply http.Header) {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), method, url, body)
	req.Header.Set("Tus-Resumable", "1.0.0")
	req.Header.Set(header, value)
	if body != nil {
		req.Header.Set("Content-Type", "application/offset+octet-stream")
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil
	}
	defer resp.Body.Close()
	return resp.StatusCode, resp.Header
}

func TestUploadResumesOnAnotherServerWhileItsFirstRequestHangs(t *testing.T) {
	redis, folder := holdfasttest.New(t), t.TempDir()
	serve := func() string {
		tus, err := uploads(folder, redis.Client())
		if err != nil {
			t.Fatal(err)
		}
		server := httptest.NewServer(tus)
		t.Cleanup(server.Close)
		return server.URL + "/files/"
	}
	first, second := serve(), serve()
	_, created := send(t, http.MethodPost, first, "Upload-Length", "11", nil)
	id := path.Base(created.Get("Location"))
	stored := func() string {
		data, _ := os.ReadFile(filepath.Join(folder, id))
		return string(data)
	}

	silence, hangUp := io.Pipe()
	defer hangUp.Close()
	go send(t, http.MethodPatch, first+id, "Upload-Offset", "0", io.MultiReader(strings.NewReader("hello "), silence))
	for end := time.Now().Add(20 * time.Second); stored() != "hello "; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("the first request has stored %q", stored())
		}
	}

	status, _ := send(t, http.MethodPatch, second+id, "Upload-Offset", "6", strings.NewReader("world"))
	if status != http.StatusNoContent || stored() != "hello world" {
		t.Fatalf("the status is %d, and the upload %q", status, stored())
	}
}

func TestHolderIsAskedToStopOnlyForAWaiterOrALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, asked := holdfasttest.New(t), make(chan string, 8)
		lock := func(id string) (handler.Lock, error) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			l, _ := locker{server.Client()}.NewLock(id)
			return l, l.Lock(ctx, func() { asked <- id })
		}
		released, errReleased := lock("released")
		_, errWanted := lock("wanted")
		_, errLost := lock("lost")
		if err := errors.Join(errReleased, errWanted, errLost, released.Unlock()); err != nil {
			t.Fatal(err)
		}
		if _, err := lock("wanted"); !errors.Is(err, handler.ErrLockTimeout) {
			t.Errorf("got %v, want ErrLockTimeout", err)
		}
		server.Lose("upload:lost")
		if got := <-asked + " " + <-asked; got != "wanted lost" {
			t.Errorf("the holders of %q were asked", got)
		}
	})
}
