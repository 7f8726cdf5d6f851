// This program serves the driver on its standard input and output. Its argument is a URL.
package main

import (
	"io"
	"log"
	"os"

	"github.com/holdfast/holdfast/test/compat/driver"
)

func main() {
	stdio := struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout}
	if err := driver.Serve(stdio, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
