package main

import (
	"bytes"
	"image/color"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A chart has a panel of bars for each distance.
type chart struct {
	file, title string
	bars        func(*contest) []bar // what a contest adds to its panel
}

type bar struct {
	name, label string
	value       float64
	color       color.Color
}

var charts = []chart{
	{"overview", "Throughput as a multiple of the best peer's", lead},
	{"own-names", "256 goroutines, own names: locks a second", medians("own-256", throughput)},
	{"one-name", "One name, 32 clients: locks a second", medians("one-name-32", throughput)},
	{"one-name-wait", "One name, 32 clients: p99 wait (less is better)", medians("one-name-32", p99Wait)},
	{"one-name-4x16", "One name, 4 clients of 16 goroutines: locks a second", medians("one-name-4x16", throughput)},
}

var (
	blue   = color.RGBA{0x1f, 0x6f, 0xeb, 0xff}
	orange = color.RGBA{0xd9, 0x77, 0x06, 0xff}
	grey   = color.Gray{0x90}
	pale   = color.Gray{0xd0}

	roleColors = map[role]color.Color{subject: blue, peer: grey, pipelined: grey, baseline: grey, reference: pale}
)

// medians draws each entrant of one row.
func medians(rowName string, m *metric) func(*contest) []bar {
	return func(c *contest) (bars []bar) {
		if c.name != rowName {
			return nil
		}
		for _, e := range c.entrants {
			value := c.median(e, m)
			bars = append(bars, bar{e.name, m.format(value), value, roleColors[e.role]})
		}
		return bars
	}
}

// lead draws holdfast against the best peer as shipped, in another colour where it is behind.
func lead(c *contest) []bar {
	if c.headline() != throughput {
		return nil
	}
	v := c.judge(target{throughput, 1, peer})
	if v.rival == "" {
		return nil
	}
	b := bar{c.title, figure(v.ratio()) + "x", v.ratio(), blue}
	if !v.met {
		b.color = orange
	}
	return []bar{b}
}

// drawCharts draws the charts for which anything was measured.
func drawCharts(dir, format string, all []*contest) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	for _, ch := range charts {
		panels := map[distance][]bar{}
		for _, c := range all {
			if bars := ch.bars(c); bars != nil {
				panels[c.distance] = append(panels[c.distance], bars...)
			}
		}
		if len(panels) == 0 {
			continue
		}
		image, err := ch.render(format, panels)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, ch.file+"."+format), image, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (ch chart) render(format string, panels map[distance][]bar) ([]byte, error) {
	const panelWidth, barPitch, titleHeight, captionHeight, margin vg.Length = 450, 19, 32, 36, 10
	var plots []*plot.Plot
	tallest, longest := 0, 0.0
	for _, d := range []distance{loopback, remote} {
		if bars := panels[d]; bars != nil {
			p, err := panel(d, bars)
			if err != nil {
				return nil, err
			}
			plots, tallest, longest = append(plots, p), max(tallest, len(bars)), max(longest, p.X.Max)
		}
	}
	canvas, err := draw.NewFormattedCanvas(panelWidth*vg.Length(len(plots)), titleHeight+captionHeight+barPitch*vg.Length(tallest), format)
	if err != nil {
		return nil, err
	}
	page := draw.New(canvas)
	page.SetColor(color.White) // or the text would vanish on a dark page
	page.Fill(page.Path())
	title := plots[0].Title.TextStyle
	title.Font.Size = 14
	page.FillText(title, vg.Point{X: page.Center().X, Y: page.Max.Y - margin}, ch.title)
	tiles := draw.Tiles{Rows: 1, Cols: len(plots), PadTop: titleHeight, PadBottom: margin, PadLeft: margin, PadRight: margin, PadX: margin}
	for i, p := range plots {
		p.X.Max = longest * 1.2 // one scale for all panels, with room for the labels
		p.Draw(tiles.At(page, i, 0))
	}
	var image bytes.Buffer
	_, err = canvas.WriteTo(&image)
	// An SVG only names its font. These others have the same widths.
	return bytes.ReplaceAll(image.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,Helvetica")), err
}

// panel plots bars from the top down. Each shows its value, so there is no scale.
func panel(d distance, bars []bar) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text = d.String()
	if d != loopback {
		p.Title.Text += " round trip"
	}
	p.Title.TextStyle.Font.Size, p.Title.Padding = 11, 4
	var names []string
	var tips plotter.XYLabels
	for _, b := range slices.Backward(bars) {
		shape, err := plotter.NewBarChart(plotter.Values{b.value}, 13)
		if err != nil {
			return nil, err
		}
		y := float64(len(names))
		shape.Horizontal, shape.XMin, shape.Color = true, y, b.color
		shape.LineStyle.Width = 0
		p.Add(shape)
		names = append(names, b.name)
		tips.XYs, tips.Labels = append(tips.XYs, plotter.XY{X: b.value, Y: y}), append(tips.Labels, b.label)
	}
	labels, err := plotter.NewLabels(tips)
	if err != nil {
		return nil, err
	}
	labels.Offset = vg.Point{X: 4, Y: -3}
	p.Add(labels)
	p.NominalY(names...)
	p.HideX()
	p.Y.Padding = 24 // room for a viewer's wider font
	return p, nil
}
