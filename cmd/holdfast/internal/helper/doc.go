// Package helper owns the two further copies of this program that a supervised command needs: the
// launcher, which turns into the command, and the watchdog, which kills it if holdfast cannot.
//
// Their start is a large part of a short run, so it happens in this package's init. Go runs that as
// soon as the package's imports are ready, and before the inits of TLS, go-redis and Prometheus. To
// keep it so, the package imports little beyond os. Even strings or encoding/binary would put it
// behind most of them.
package helper
