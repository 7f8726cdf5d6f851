package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
)

// These types are the format of --json, which scripts depend on.
type (
	statusJSON struct {
		Name       string       `json:"name"`
		NameBase64 []byte       `json:"name_base64,omitempty"` // if the name is not UTF-8
		Holders    []holderJSON `json:"holders"`
		Waiters    []partyJSON  `json:"waiters"`
		LastRun    *runJSON     `json:"last_run,omitempty"`

		GraceEndsInMS *int64 `json:"grace_ends_in_ms,omitempty"` // only from status, for a name without a holder
	}
	runJSON struct {
		Began      time.Time `json:"began"`
		Ended      time.Time `json:"ended"`
		Until      time.Time `json:"until"`
		DurationMS int64     `json:"duration_ms"`
		Host       string    `json:"host"`
		PID        int       `json:"pid"`
		Label      string    `json:"label"`
	}
	eventJSON struct {
		Time       time.Time   `json:"time"`
		Event      string      `json:"event"`
		Name       string      `json:"name,omitempty"`
		NameBase64 []byte      `json:"name_base64,omitempty"`
		Holder     *holderJSON `json:"holder,omitempty"`
		Waiter     *partyJSON  `json:"waiter,omitempty"`
		LastRun    *runJSON    `json:"last_run,omitempty"`
		Detail     string      `json:"detail,omitempty"` // of an event that has no name
	}
	partyJSON struct {
		Kind    string    `json:"kind"`
		Host    string    `json:"host"`
		PID     int       `json:"pid"`
		Label   string    `json:"label"`
		Permits int       `json:"permits"`
		Since   time.Time `json:"since,omitzero"`
	}
	holderJSON struct {
		partyJSON
		Fence       int64  `json:"fence"`
		Limit       int    `json:"limit,omitempty"`
		ExpiresInMS *int64 `json:"expires_in_ms"` // null for never
		Revoked     bool   `json:"revoked"`
		Foreign     bool   `json:"foreign"`
	}
)

func newStatusJSON(status holdfast.Status) statusJSON {
	out := statusJSON{Name: status.Name, Holders: []holderJSON{}, Waiters: []partyJSON{}, LastRun: newRunJSON(status.LastRun)}
	if !utf8.ValidString(status.Name) {
		out.NameBase64 = []byte(status.Name)
	}
	for _, h := range status.Holders {
		holder := holderJSON{
			partyJSON: partyJSON{h.Kind.String(), h.Host, h.PID, h.Label, h.Permits, h.Since.UTC()},
			Fence:     h.Fence, Limit: h.Limit, Revoked: h.Revoked, Foreign: h.Foreign,
		}
		if h.ExpiresIn >= 0 {
			holder.ExpiresInMS = new(h.ExpiresIn.Milliseconds())
		}
		out.Holders = append(out.Holders, holder)
	}
	for _, w := range status.Waiters {
		out.Waiters = append(out.Waiters, partyJSON{w.Kind.String(), w.Host, w.PID, w.Label, w.Permits, w.Since.UTC()})
	}
	return out
}

func newRunJSON(run *holdfast.Run) *runJSON {
	if run == nil {
		return nil
	}
	return &runJSON{run.Began.UTC(), run.Ended.UTC(), run.Until.UTC(), run.Ended.Sub(run.Began).Milliseconds(), run.Host, run.PID, run.Label}
}

func addJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON, for scripts")
}

func printJSON(v any) error {
	text, err := marshal(v)
	if err == nil {
		_, err = fmt.Println(text)
	}
	return err
}

// printListJSON prints an array, a lock to a line. After a failure the array
// stays open, so that no script takes a part of the list for the whole.
func printListJSON(locks iter.Seq2[holdfast.Status, error]) error {
	out := bufio.NewWriter(os.Stdout)
	separator, end := "[\n", "[]"
	for status, err := range locks {
		if err != nil {
			return err
		}
		text, err := marshal(newStatusJSON(status))
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator + text) // Flush reports a failure
		separator, end = ",\n", "\n]"
	}
	_, _ = out.WriteString(end + "\n")
	return out.Flush()
}

// marshal also escapes the characters that JSON allows but a terminal would obey.
func marshal(v any) (string, error) {
	data, err := json.Marshal(v)
	var text strings.Builder
	for _, r := range string(data) {
		if printable(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String(), err
}
