// Package tabular reads CSV files as spreadsheets save them, for training.
//
// The fields may be separated by commas, semicolons, tabs or bars. A title may come before the
// header, rows and trailing columns may be empty, and numbers may have decimal commas and thousands
// separators. What could be read in two ways is an error, which names the line and the remedy.
//
// It is apart from package train so that only programs that read tables link Unicode's.
package tabular

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/unicode/norm"
)

// A Format settles what a file leaves open. Most files need only the zero Format, which [Read] uses.
type Format struct {
	// Separator is what lies between fields. If it is 0, the header shows it.
	Separator rune

	// Decimal is the decimal mark, '.' or ','. If it is 0, the numbers show it.
	Decimal rune

	// Encoding is that of a file with no byte order mark, such as charmap.Windows1252. The default is UTF-8.
	Encoding encoding.Encoding

	// NoHeader says that the first row is data. The names that Read is given are then those of all the columns.
	NoHeader bool

	// AllowMissing makes a missing value NaN as a float, "" as a text and -1 as a label, and not an error.
	AllowMissing bool
}

// A Table is rows of cells, in named columns. It is safe for concurrent use.
type Table struct {
	path   string
	format Format // with the Separator that was found
	header []string
	byName map[string][]int // the columns that have each folded name
	lines  []int32          // where each row starts in the file

	// The cells lie end to end, row after row, which takes a quarter of the memory of a string for each.
	cells string
	ends  []int32

	marks func() marks // what the columns of numbers show
}

// Read reads a file whose header has the given columns. It may have others too, which can be used
// all the same. One name is enough: it tells the header from a title, and shows the separator.
//
// Names match whatever their case, their Unicode normalization and the spaces around them.
func Read(path string, columns ...string) (*Table, error) { return Format{}.Read(path, columns...) }

// Read is like the function [Read], for a file in the format f.
func (f Format) Read(path string, columns ...string) (*Table, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	t, err := f.read(file, info.Size(), columns)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t.path = path
	return t, nil
}

// read reads a file of about the given size.
func (f Format) read(r io.Reader, size int64, columns []string) (*Table, error) {
	switch {
	case len(columns) == 0 || slices.ContainsFunc(columns, func(name string) bool { return fold(name) == "" }):
		return nil, errors.New("Read needs the name of a column, by which it finds the header")
	case f.Decimal != 0 && f.Decimal != '.' && f.Decimal != ',':
		return nil, fmt.Errorf("the Format's Decimal is %q, and must be '.' or ','", f.Decimal)
	}
	text, err := f.decode(r, size)
	if err != nil {
		return nil, err
	}
	p, err := f.findHeader(text, columns)
	if err != nil {
		return nil, err
	}
	f.Separator = p.csv.Comma
	t := &Table{format: f, header: p.header, byName: map[string][]int{}}
	for i, name := range t.header {
		t.byName[fold(name)] = append(t.byName[fold(name)], i)
	}
	t.marks = sync.OnceValue(t.findMarks)
	if err := p.readRows(t); err != nil {
		return nil, err
	}
	return t, t.checkLastRow()
}

// fold returns what spellings of one name have in common.
func fold(name string) string {
	return strings.ToLower(norm.NFC.String(strings.Join(strings.Fields(name), " ")))
}

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.lines) }

// Line returns the line of the file on which a row starts, for messages. Rows count from 0, and lines from 1.
func (t *Table) Line(row int) int { return int(t.lines[row]) }

// Columns returns the names of all columns but the given ones, in the file's order. It leaves
// out a column without a name, such as the index that pandas writes. A given name that no column
// has is an error, since a misspelt label would otherwise stay among the features.
func (t *Table) Columns(except ...string) ([]string, error) {
	omitted := map[int]bool{}
	for _, name := range except {
		columns := t.named(name)
		if len(columns) == 0 {
			return nil, t.noColumn(name)
		}
		for _, column := range columns {
			omitted[column] = true
		}
	}
	var names []string
	for column, name := range t.header {
		if name != "" && !omitted[column] {
			names = append(names, name)
		}
	}
	return names, nil
}

// named returns the columns that have a name. If one has it exactly, as X may beside x, the others do not count.
func (t *Table) named(name string) []int {
	alike := t.byName[fold(name)]
	exact := slices.DeleteFunc(slices.Clone(alike), func(column int) bool { return t.header[column] != name })
	if len(exact) > 0 {
		return exact
	}
	return alike
}

func (t *Table) column(name string) (int, error) {
	switch columns := t.named(name); len(columns) {
	case 0:
		return 0, t.noColumn(name)
	case 1:
		return columns[0], nil
	}
	return 0, fmt.Errorf("%s: two columns are named %q; rename one", t.path, name)
}

func (t *Table) noColumn(name string) error {
	return fmt.Errorf("%s: there is no column %q; the header is %.200q", t.path, name, strings.Join(t.header, string(t.format.Separator)))
}

func (t *Table) cell(row, column int) string {
	at := row*len(t.header) + column
	return t.cells[t.ends[at]:t.ends[at+1]]
}

// errorAt returns the error for a cell. The message goes on from where the cell is.
func (t *Table) errorAt(row, column int, format string, args ...any) error {
	value := "nothing"
	if cell := t.cell(row, column); cell != "" {
		value = fmt.Sprintf("%.60q", cell)
	}
	return fmt.Errorf("%s: line %d has %s in the column %q%s", t.path, t.Line(row), value, t.header[column], fmt.Sprintf(format, args...))
}

const fillItIn = "; fill it in, remove the row, or set the Format's AllowMissing"

// Texts returns a column's cells, without the spaces around them. An empty one is missing.
func (t *Table) Texts(column string) ([]string, error) {
	at, err := t.column(column)
	if err != nil {
		return nil, err
	}
	texts := make([]string, t.Len())
	for row := range texts {
		texts[row] = t.cell(row, at)
		if texts[row] == "" && !t.format.AllowMissing {
			return nil, t.errorAt(row, at, fillItIn)
		}
	}
	return texts, nil
}
