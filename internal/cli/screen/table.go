package screen

import (
	"cmp"
	"strings"

	"github.com/rivo/uniseg"
)

// Column is one column of a [Table].
type Column struct {
	Title string
	// Max is the most cells that it takes. With 0 it is never cut: it holds ids, which get copied.
	Max int
	// Word is true if its values have colours, by [StyleOf].
	Word bool
	// Spare is true if a terminal that is too narrow may do without it.
	Spare bool
}

// Table prints rows as they come. It takes its widths from the first ones, so a long list needs no memory.
type Table struct {
	screen  *Screen
	columns []Column
	widths  []int
	first   [][]string
}

const (
	sampleRows = 500
	gap        = 2
	// minWidth is how narrow a small terminal can make a column.
	minWidth = 12
)

// Table starts a table. One with no rows prints nothing.
func (s *Screen) Table(columns ...Column) *Table { return &Table{screen: s, columns: columns} }

// Add takes a row of texts, which need not be safe. It does nothing when stdout is for JSON.
func (t *Table) Add(cells ...string) {
	if t.screen.JSON {
		return
	}
	for i, column := range t.columns {
		if column.Max > 0 {
			cells[i] = Fit(cells[i], column.Max)
		}
		cells[i] = cmp.Or(Safe(cells[i]), "-")
	}
	if t.widths != nil {
		t.print(cells, false)
		return
	}
	t.first = append(t.first, cells)
	if len(t.first) == sampleRows {
		t.Flush()
	}
}

// Flush prints the rows that were held back.
func (t *Table) Flush() {
	if len(t.first) == 0 {
		return
	}
	titles := make([]string, len(t.columns))
	t.widths = make([]int, len(t.columns))
	for i, column := range t.columns {
		titles[i], t.widths[i] = column.Title, len(column.Title)
		for _, row := range t.first {
			t.widths[i] = max(t.widths[i], uniseg.StringWidth(row[i]))
		}
	}
	if t.screen.Width > 0 {
		t.narrow()
	}
	t.print(titles, true)
	for _, row := range t.first {
		t.print(row, false)
	}
	t.first = nil
}

// narrow fits the widths to the terminal, as far as the ids allow. A column that is left out gets the width 0.
func (t *Table) narrow() {
	least := func(i int) int {
		if t.columns[i].Max > 0 {
			return min(t.widths[i], minWidth)
		}
		return t.widths[i]
	}
	excess := func(width func(int) int) int {
		total := -gap
		for i := range t.columns {
			if t.widths[i] > 0 {
				total += width(i) + gap
			}
		}
		return total - t.screen.Width
	}
	for i, column := range t.columns {
		if column.Spare && excess(least) > 0 {
			t.widths[i] = 0
		}
	}
	for range excess(func(i int) int { return t.widths[i] }) {
		widest := -1
		for i, width := range t.widths {
			if width > least(i) && (widest < 0 || width > t.widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			return
		}
		t.widths[widest]--
		t.columns[widest].Max = t.widths[widest]
	}
}

func (t *Table) print(cells []string, titles bool) {
	var line strings.Builder
	for i, cell := range cells {
		if t.widths[i] == 0 {
			continue
		}
		style := Plain
		if titles {
			style = Bold
		} else if t.columns[i].Word {
			style = StyleOf(cell)
		}
		if t.columns[i].Max > 0 && !titles {
			cell = Fit(cell, t.columns[i].Max)
		}
		line.WriteString(t.screen.Paint(style, cell))
		if i < len(cells)-1 {
			line.WriteString(strings.Repeat(" ", gap+max(0, t.widths[i]-uniseg.StringWidth(cell))))
		}
	}
	t.screen.Printf("%s\n", strings.TrimRight(line.String(), " "))
}

// Fields prints names and values, a pair a line, and leaves out the empty ones. The values need not be safe.
func (s *Screen) Fields(pairs ...[2]string) {
	const width = 12
	for _, pair := range pairs {
		if pair[1] != "" {
			s.Printf("%s %s\n", s.Paint(Dim, Pad(pair[0], width)), Block(pair[1], strings.Repeat(" ", width+1)))
		}
	}
}
