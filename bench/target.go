package main

import "fmt"

// A role is what an entrant is in a contest for.
type role string

const (
	subject   role = "holdfast"
	peer      role = "the best peer"
	pipelined role = "the best peer on AutoPipeline"
	baseline  role = "the baseline"
	reference role = "for reference" // no target is set against it
)

// A target bounds the subject's median: from below if more is better, and otherwise from above.
type target struct {
	metric  *metric
	bound   float64
	against role // if set, the bound is a multiple of the best median in that role
}

func (t target) measure() string {
	if t.against == pipelined {
		return t.metric.name + ", peers on AutoPipeline"
	}
	return t.metric.name
}

// describe gives the subject's figure, beside its rival's if it has one.
func (t target) describe(v verdict) string {
	if t.against == "" {
		return "**" + t.metric.format(v.value) + "**"
	}
	return fmt.Sprintf("**%sx** (%s; %s: %s)", figure(v.ratio()), t.metric.format(v.value), v.rival, t.metric.format(v.rivalValue))
}

// demand gives the bound in words.
func (t target) demand() string {
	bound := t.metric.format(t.bound)
	if t.against != "" {
		bound = figure(t.bound) + "x"
	}
	if t.metric.moreIsBetter {
		return "at least " + bound
	}
	return "at most " + bound
}

// reaches reports whether value is at least as good as bound.
func (m *metric) reaches(value, bound float64) bool {
	return value == bound || (value > bound) == m.moreIsBetter
}

// A verdict is how the subject fared against a target.
type verdict struct {
	value      float64
	rival      string // empty if the target is absolute
	rivalValue float64
	met        bool
}

func (v verdict) ratio() float64 { return v.value / v.rivalValue }

func (c *contest) judge(t target) (v verdict) {
	for _, e := range c.entrants {
		switch e.role {
		case subject:
			v.value = c.median(e, t.metric)
		case t.against:
			if value := c.median(e, t.metric); v.rival == "" || t.metric.reaches(value, v.rivalValue) {
				v.rival, v.rivalValue = e.name, value
			}
		}
	}
	bound := t.bound
	if t.against != "" {
		bound *= v.rivalValue
	}
	v.met = t.metric.reaches(v.value, bound)
	return v
}
