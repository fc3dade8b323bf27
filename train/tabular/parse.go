package tabular

// A file does not say what separates its fields, or where its header is, and counting commas
// guesses wrong when they are decimal commas. So the caller names a column, and the header is the
// first row that, under some separator, has that name as a field. Every later row must fit it.

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gradc/gradc/internal/format/datafile"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/internal/textfile"
)

var errTooLarge = fmt.Errorf("the limit on a CSV file is %v; split it, or save it as NPY or safetensors", memory.Bytes(limits.CSVFile))

// decode returns a file's text as UTF-8, with lines that end in LF.
func (f Format) decode(r io.Reader, size int64) (string, error) {
	if size > limits.CSVFile {
		return "", errTooLarge
	}
	file := bufio.NewReader(io.LimitReader(r, limits.CSVFile+1))
	start, err := file.Peek(32)
	if err != nil && err != io.EOF {
		return "", err
	}
	if err := foreign(start); err != nil {
		return "", err
	}
	r = file
	if f.Encoding != nil {
		r = transform.NewReader(file, unicode.BOMOverride(f.Encoding.NewDecoder()))
	}
	var text strings.Builder
	if err := memory.Claim(int(size), func() { text.Grow(int(size) + 1) }); err != nil {
		return "", err
	}
	for line, err := range textfile.LinesUpTo(r, limits.CSVRow+len("\r\n")) {
		if errors.Is(err, textfile.ErrLong) {
			return "", fmt.Errorf("%w: the limit on a row is %v", err, memory.Bytes(limits.CSVRow))
		}
		if errors.Is(err, textfile.ErrEncoding) {
			return "", fmt.Errorf(`%w ("CSV UTF-8" in Excel), or set the Format's Encoding, which for Excel in western countries is charmap.Windows1252`, err)
		}
		if err != nil {
			return "", err
		}
		if len(line) >= limits.CSVFile-text.Len() {
			return "", errTooLarge
		}
		text.WriteString(line)
		text.WriteByte('\n')
	}
	return text.String(), nil
}

// foreign says so if a file that starts with these bytes is not text.
func foreign(start []byte) error {
	for magic, what := range map[string]string{
		"PK\x03\x04":       "it is a workbook or a zip archive; save the sheet as CSV, or unpack it",
		"\xd0\xcf\x11\xe0": "it is an Excel workbook; save the sheet as CSV",
		"\x1f\x8b":         "it is compressed with gzip; unpack it first",
	} {
		if strings.HasPrefix(string(start), magic) {
			return errors.New(what)
		}
	}
	return datafile.Placeholder(start)
}

// A parser reads a file with one separator.
type parser struct {
	source *source
	csv    *csv.Reader
	header []string
	line   int // of the record that was read last
	fields int // in that record, with the empty ones at its end
}

func newParser(text string, separator rune) *parser {
	s := &source{text: text, separator: string(separator)}
	r := csv.NewReader(s)
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.ReuseRecord = true
	r.TrimLeadingSpace = separator != '\t' // which would swallow empty fields
	return &parser{source: s, csv: r}
}

// sepLine matches the first line by which a file tells Excel its separator.
var sepLine = regexp.MustCompile(`\A"?(?i:sep)=([^"\n])"?[,;\t]*\n`)

// next returns the next record that is not empty, without spaces around its fields or empty fields at its end.
func (p *parser) next() ([]string, error) {
	for {
		p.source.startRow(int(p.csv.InputOffset()))
		record, err := p.csv.Read()
		if err := p.source.checkRow(int(p.csv.InputOffset())); err != nil {
			return nil, err
		}
		if err != nil {
			return nil, err
		}
		p.line, _ = p.csv.FieldPos(0)
		p.fields = len(record)
		for i := range record {
			record[i] = strings.TrimSpace(record[i])
		}
		for len(record) > 0 && record[len(record)-1] == "" {
			record = record[:len(record)-1]
		}
		if len(record) > 0 {
			return record, nil
		}
	}
}

// findHeader returns a parser that is at the first row of data.
func (f Format) findHeader(text string, columns []string) (*parser, error) {
	separators := ",;\t|"
	if match := sepLine.FindStringSubmatch(text); match != nil {
		separators = match[1]
		text = text[len(match[0])-1:] // the lines keep their numbers
	}
	if f.Separator != 0 {
		separators = string(f.Separator)
	}
	var found []*parser
	var pastLimit error // under some separator
	for _, separator := range separators {
		p := newParser(text, separator)
		switch {
		case f.NoHeader && p.startsWithFields(len(columns)):
			p = newParser(text, separator)
			p.header = slices.Clone(columns)
			return p, nil
		// A title may be a column's name, so a header of one column is the last resort.
		case !f.NoHeader && (p.seekHeader(columns, 2) || p.rewind().seekHeader(columns, 1)):
			found = append(found, p)
		}
		pastLimit = cmp.Or(pastLimit, p.source.err)
	}
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	switch {
	case len(found) == 0 && pastLimit != nil:
		return nil, pastLimit
	case f.NoHeader:
		return nil, fmt.Errorf("the first row does not have the %d columns that are named; it is %.80q", len(columns), first)
	case len(found) == 0:
		return nil, fmt.Errorf("no header names the columns %.200s; add one, or set the Format's NoHeader or Separator. The file starts with %.80q",
			fmt.Sprintf("%q", columns), first)
	}
	// Of a title and a header that both have the names, the header has more fields.
	return slices.MaxFunc(found, func(a, b *parser) int { return cmp.Compare(len(a.header), len(b.header)) }), nil
}

func (p *parser) rewind() *parser {
	*p = *newParser(p.source.text, p.csv.Comma)
	return p
}

func (p *parser) startsWithFields(n int) bool {
	record, err := p.next()
	return err == nil && len(record) <= n && n <= p.fields
}

// seekHeader reads up to the first row that has all the columns, and at least the given width.
func (p *parser) seekHeader(columns []string, width int) bool {
	wanted := map[string]bool{}
	for _, name := range columns {
		wanted[fold(name)] = true
	}
	for range limits.CSVLead {
		record, err := p.next()
		if isMalformed(err) {
			continue // a title may have quotes of its own
		}
		if err != nil {
			return false
		}
		lacking := maps.Clone(wanted)
		for _, field := range record {
			delete(lacking, fold(field))
		}
		if len(record) >= width && len(lacking) == 0 {
			p.header = slices.Clone(record)
			return true
		}
	}
	return false
}

// readRows reads what follows the header into t.
func (p *parser) readRows(t *Table) error {
	var cells strings.Builder
	text := p.source.text
	separators := strings.Count(text, p.source.separator)
	lines := strings.Count(text, "\n")
	err := memory.Claim(len(text)+4*(separators+2*lines), func() {
		cells.Grow(len(text) - separators)
		t.ends = make([]int32, 1, 1+separators+lines)
		t.lines = make([]int32, 0, lines)
	})
	if err != nil {
		return err
	}
	fieldsAbove := 0
	for {
		record, err := p.next()
		if err == io.EOF {
			break
		}
		if isMalformed(err) {
			return fmt.Errorf(`%w; a field with " in it must be in quotes, and have "" for each`, err)
		}
		if err != nil {
			return err
		}
		switch {
		case !slices.Equal(record, p.header):
		case !couldBeData(p.header): // files that were joined repeat it
			fieldsAbove = 0
			continue
		case !t.format.NoHeader:
			return fmt.Errorf("line %d is the same as the header; remove it, or rename a column if it is an example", p.line)
		}
		if err := p.checkWidth(record, fieldsAbove); err != nil {
			return err
		}
		fieldsAbove = p.fields
		for column := range p.header {
			if column < len(record) {
				cells.WriteString(record[column])
			}
			t.ends = append(t.ends, int32(cells.Len()))
		}
		t.lines = append(t.lines, int32(p.line))
	}
	if len(t.lines) == 0 {
		return errors.New("there are no rows below the header")
	}
	t.cells = cells.String()
	return nil
}

// couldBeData reports whether an example might well equal the header: a word in a list of words,
// or the row 0,1 below the names that pandas gives to columns that have none.
func couldBeData(header []string) bool {
	return len(header) == 1 || !slices.ContainsFunc(header, func(name string) bool { return name != "" && parseNumber(name).valid == 0 })
}

func isMalformed(err error) bool {
	_, ok := errors.AsType[*csv.ParseError](err)
	return ok
}

// checkWidth refuses a record whose fields may have moved to other columns. Where the last column
// is empty, an extra field shows only in that the row is longer than the one above.
func (p *parser) checkWidth(record []string, fieldsAbove int) error {
	width := len(p.header)
	switch {
	case p.fields < width:
		return fmt.Errorf("line %d has %d of the header's %d fields, and starts with %.40q; complete the row, or remove it if it is a note",
			p.line, p.fields, width, record[0])
	case len(record) > width && width == 1:
		return fmt.Errorf("line %d has %d fields, and the header 1; put it in quotes, or set the Format's Separator to one that the file does not have",
			p.line, len(record))
	case len(record) > width:
		return fmt.Errorf("line %d has %d fields, and the header %d; name every column, and put a text or a number with %q in it in quotes",
			p.line, len(record), width, p.csv.Comma)
	case fieldsAbove != 0 && p.fields != fieldsAbove:
		return fmt.Errorf("line %d has %d fields, and the row above it %d; make them alike, and put a text or a number with %q in it in quotes",
			p.line, p.fields, fieldsAbove, p.csv.Comma)
	}
	return nil
}

// totalWords are what spreadsheets and their users call a row of totals.
var totalWords = []string{"total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtergebnis", "totale", "totaal", "итого", "合计", "合計"}

// checkLastRow refuses a row of totals, which would pass for an example. Such a row starts with a
// word that no other row has in that column.
func (t *Table) checkLastRow() error {
	last := t.Len() - 1
	column := 0
	for t.cell(last, column) == "" { // no row is empty
		column++
	}
	word := t.cell(last, column)
	if last == 0 || !slices.Contains(totalWords, strings.TrimSuffix(fold(word), ":")) {
		return nil
	}
	for row := range last {
		if t.cell(row, column) == word {
			return nil
		}
	}
	return fmt.Errorf("line %d starts with %q, and seems to be a row of totals; remove it, or move it up if it is an example", t.Line(last), word)
}
