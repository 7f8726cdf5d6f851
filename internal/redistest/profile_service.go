package redistest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Service is an address that behaves as a [Profile] says. It is a proxy that
// rewrites the requests to a real server, and the replies.
type Service struct {
	endpoint
	// Server is the real server. Only the profile's eviction policy applies to it.
	Server *Server

	profile Profile
	scripts *scriptGuard
}

// StartService starts a server, and in front of it the imitation of a service.
func StartService(t TB, profile Profile) *Service {
	t.Helper()
	var args []string
	if profile.Policy != "" {
		args = Evicting(profile.Policy)
	}
	s := &Service{endpoint: newEndpoint(t), Server: Start(t, args...), profile: profile, scripts: newScriptGuard(profile)}

	var listener net.Listener
	Eventually(t, patience, "the port of the service at "+s.Addr(), func() bool {
		var err error
		listener, err = net.Listen("tcp", s.Addr())
		return err == nil
	})
	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			goroutines.Go(func() { s.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		s.Server.Kill() // which ends every connection
		goroutines.Wait()
	})
	return s
}

func (s *Service) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", s.Server.Addr())
	if err != nil {
		return
	}
	var requests sync.WaitGroup
	requests.Go(func() { relay(server, client, s.passRequest) })
	relay(client, server, s.passReplyPart)
	requests.Wait()
}

// relay calls pass until a connection fails, and then closes both. It writes
// when it has nothing more to read, so that a pipeline stays in one piece.
func relay(dst, src net.Conn, pass func(io.Writer, *bufio.Reader) error) {
	defer src.Close()
	defer dst.Close()
	r, w := bufio.NewReader(src), bufio.NewWriter(dst)
	for pass(w, r) == nil {
		if r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

func (s *Service) passRequest(w io.Writer, r *bufio.Reader) error {
	var f frame
	if err := f.read(r); err != nil {
		return err
	}
	cmd := Command(f.words)
	if refusal := s.refusal(cmd); refusal != "" {
		// The server gives the error, which keeps it in order with other replies.
		cmd = Command{"eval", "return redis.error_reply(ARGV[1])", "0", refusal}
	} else {
		s.scripts.guard(cmd)
	}
	request := fmt.Appendf(nil, "*%d\r\n", len(cmd))
	for _, word := range cmd {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	_, err := w.Write(request)
	return err
}

// refusal returns the error that the service answers a command with, or "".
func (s *Service) refusal(cmd Command) string {
	for _, missing := range s.profile.Missing {
		words := strings.Fields(missing)
		lacks := func(word string) bool {
			return !slices.ContainsFunc(cmd, func(arg string) bool { return strings.EqualFold(arg, word) })
		}
		if cmd.Name() == words[0] && !slices.ContainsFunc(words[1:], lacks) {
			return "ERR unknown command '" + missing + "'"
		}
	}
	return s.scripts.refusal(cmd)
}

// passReplyPart passes on one line or one string of a reply. Strings are known
// by their content, so that those in a transaction's reply are rewritten too.
func (s *Service) passReplyPart(w io.Writer, r *bufio.Reader) error {
	header, err := r.ReadBytes('\n')
	if err != nil {
		return err
	}
	kind := header[0]
	length, _ := strconv.Atoi(string(bytes.TrimSpace(header[1:])))
	if kind != '$' && kind != '=' || length < 0 {
		_, err = w.Write(header)
		return err
	}
	body := make([]byte, length+len("\r\n"))
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	text := s.scripts.clientDigest(string(body[:length]))
	if strings.HasPrefix(strings.TrimPrefix(text, "txt:"), "# ") {
		text = s.censor(text)
	}
	_, err = fmt.Fprintf(w, "%c%d\r\n%s\r\n", kind, len(text), text)
	return err
}

// censor removes the hidden lines from a reply to INFO.
func (s *Service) censor(info string) string {
	var kept strings.Builder
	for line := range strings.Lines(info) {
		if !slices.ContainsFunc(s.profile.HiddenInfo, func(hidden string) bool { return strings.HasPrefix(line, hidden) }) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
