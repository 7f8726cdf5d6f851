// Tusd is a server of resumable uploads, of which several may share one folder. The tusd Locker is in
// locker.go. It prints its address, and serves until it is interrupted.
//
//	go run -C examples/integrations ./tusd FOLDER
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/tus/tusd/v2/pkg/filestore"
	"github.com/tus/tusd/v2/pkg/handler"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/examples/internal/demo"
)

// uploads serves the tus protocol under /files/.
func uploads(folder string, locks *holdfast.Client) (http.Handler, error) {
	stores := handler.NewStoreComposer()
	filestore.New(folder).UseIn(stores)
	stores.UseLocker(locker{locks})
	tus, err := handler.NewHandler(handler.Config{BasePath: "/files/", StoreComposer: stores})
	if err != nil {
		return nil, err
	}
	return http.StripPrefix("/files/", tus), nil
}

func main() { demo.Main(run) }

func run(locks *holdfast.Client) error {
	if len(os.Args) != 2 {
		return errors.New("usage: tusd FOLDER")
	}
	tus, err := uploads(os.Args[1], locks)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	log.Printf("serving uploads at http://%s/files/", listener.Addr())
	return (&http.Server{Handler: tus, ReadHeaderTimeout: time.Minute}).Serve(listener)
}
