package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/cmd/holdfast/internal/doctor"
	"github.com/holdfast/holdfast/internal/endpoint"
)

func newDoctor(srv *server) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Check that a server is fit for locks",
		Long: `Doctor says what each primary is, and checks its term, replicas, witnesses, failover
time, eviction policy, persistence, commands and clocks. It lists the assumptions on
which locks rest there, and takes a trial lock, for which it waits out any grace.
It exits with 69 if locking is impossible or unsafe, and with 0 after mere warnings.`,
		Example:           `  holdfast doctor --url redis+sentinel://h1,h2,h3/mymaster`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			return srv.with(func(client *holdfast.Client) error {
				url, _ := srv.resolve() // with has done so
				e, err := endpoint.Parse(url)
				if err != nil {
					return err
				}
				report := doctor.Examine(cmd.Context(), e, client)
				for i, f := range report.Findings {
					report.Findings[i].Detail = inCommandTerms(f.Detail)
				}
				if asJSON {
					err = printJSON(report)
				} else {
					_, err = fmt.Print(formatReport(report))
				}
				if err == nil && !report.Safe {
					return &exitError{exitUnavailable, errors.New("locking on " + report.URL + " is impossible or unsafe")}
				}
				return err
			})
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func formatReport(report doctor.Report) string {
	var out strings.Builder
	for i, f := range report.Findings {
		if i == 0 || f.Server != report.Findings[i-1].Server {
			fmt.Fprintf(&out, "\n%s\n", escape(cmp.Or(f.Server, report.URL)))
		}
		fmt.Fprintf(&out, "  %-4s  %-12s  %s\n", f.Level, f.Check, escape(f.Detail))
		if f.Fix != "" {
			fmt.Fprintf(&out, "  %18s  fix: %s\n", "", escape(f.Fix))
		}
	}
	return strings.TrimPrefix(out.String(), "\n")
}
