package tabular

// A number is written with a decimal point or a decimal comma, and the other mark may group its
// thousands. Most cells can be read in only one way, or mean the same in both. But 1.234 and 1,234
// do not, so such a cell follows the others of its column. If none of those shows the mark, it
// follows the other columns of numbers, provided that they agree. Otherwise it is an error.

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime"
)

// Numbers returns the given columns as a tensor [rows, columns] of type T.
//
// A cell is missing if it is empty, or is NA, N/A, #N/A, NaN, null, None, ? or a dash, in any case.
// Units, percent signs and currencies are refused, and so is a number that T cannot hold.
func Numbers[T float32 | float64 | int32 | int64](t *Table, columns ...string) (*runtime.Tensor, error) {
	if len(columns) == 0 {
		return nil, fmt.Errorf("%s: Numbers needs the names of columns, which the table's Columns lists", t.path)
	}
	readers := make([]numberReader, len(columns))
	for i, name := range columns {
		column, err := t.column(name)
		if err != nil {
			return nil, err
		}
		readers[i] = numberReader{table: t, column: column}
	}
	var values []T
	typ := runtime.NewTensor(values).DType()
	n := t.Len() * len(columns)
	if err := memory.Claim(n*typ.Size(), func() { values = make([]T, 0, n) }); err != nil {
		return nil, fmt.Errorf("%s: %w", t.path, err)
	}
	for row := range t.Len() {
		for i := range readers {
			v, err := readers[i].read(row)
			if err != nil {
				return nil, err
			}
			if !holds[T](typ, v) {
				return nil, t.errorAt(row, readers[i].column, ", which an %v cannot hold; correct it, or read it as float64 or as text", typ)
			}
			values = append(values, T(v))
		}
	}
	return runtime.NewTensor(values, t.Len(), len(columns)), nil
}

func holds[T float32 | float64 | int32 | int64](typ runtime.DType, v float64) bool {
	if typ.IsFloat() {
		return !math.IsInf(float64(T(v)), 0)
	}
	const exact = 1 << 53 // from here on, parsing may have rounded an integer
	return math.Abs(v) < exact && float64(T(v)) == v
}

var missingWords = []string{"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "–", "—"}

func isMissing(cell string) bool { return slices.Contains(missingWords, strings.ToLower(cell)) }

// marks is a set of decimal marks.
type marks uint8

const (
	point marks = 1 << iota
	comma
)

// A number is what a cell may mean.
type number struct {
	valid                marks // under which the cell is a number
	withPoint, withComma float64
}

func (n number) with(mark marks) float64 {
	if mark == point {
		return n.withPoint
	}
	return n.withComma
}

// shows returns the decimal mark that the cell must have, or 0.
func (n number) shows() marks {
	if n.valid == point|comma {
		return 0
	}
	return n.valid
}

func parseNumber(cell string) number {
	if n, ok := parsePlain(cell); ok {
		return n
	}
	return parseBothWays(cell)
}

func parseBothWays(cell string) number {
	var n number
	if v, ok := parseWith(cell, '.'); ok {
		n = number{valid: point, withPoint: v}
	}
	if n.valid == point && !strings.ContainsAny(cell, ".,") {
		return number{point | comma, n.withPoint, n.withPoint}
	}
	if v, ok := parseWith(cell, ','); ok {
		n.valid |= comma
		n.withComma = v
	}
	return n
}

// parsePlain is the fast path, for digits with perhaps a minus sign and a point that cannot be a group mark.
func parsePlain(cell string) (number, bool) {
	whole, fraction, hasPoint := strings.Cut(strings.TrimPrefix(cell, "-"), ".")
	if whole == "" || !isDigits(whole) || !isDigits(fraction) || len(fraction) == 3 && len(whole) <= 3 && whole[0] != '0' {
		return number{}, false
	}
	v, err := strconv.ParseFloat(cell, 64)
	if hasPoint {
		return number{valid: point, withPoint: v}, err == nil
	}
	return number{point | comma, v, v}, err == nil
}

func isDigits(s string) bool {
	for _, b := range []byte(s) {
		if b < '0' || b > '9' {
			return false
		}
	}
	return true
}

// groupMarks may stand between thousands: the last four are no-break and thin spaces, and an apostrophe.
const groupMarks = ".,' \u00a0\u202f\u2009\u2019"

// parseWith reads a finite number that has the given decimal mark.
func parseWith(cell string, decimal rune) (float64, bool) {
	sign := 1.0
	for _, prefix := range []string{"+", "-", "\u2212"} {
		if rest, ok := strings.CutPrefix(cell, prefix); ok {
			cell = rest
			if prefix != "+" {
				sign = -1
			}
			break
		}
	}
	whole, fraction, hasMark := strings.Cut(cell, string(decimal))
	plain := cell
	if group := strings.IndexAny(whole, groupMarks); group >= 0 || hasMark && decimal != '.' {
		digits, ok := ungroup(whole, group)
		if !ok {
			return 0, false
		}
		plain = digits + "." + fraction
	}
	// ParseFloat would take a second sign, and Go's own forms such as 0x1p3, 1_000 and Inf.
	if strings.IndexAny(plain, "+-") == 0 || strings.Trim(plain, "0123456789.eE+-") != "" {
		return 0, false
	}
	v, err := strconv.ParseFloat(plain, 64)
	return sign * v, err == nil
}

// ungroup returns the digits of a whole number whose first group mark, if any, is at the given index.
// The last group has three digits. Those before it have three, or two as in India.
func ungroup(whole string, index int) (string, bool) {
	if index < 0 {
		return whole, true
	}
	groups := strings.Split(whole, string([]rune(whole[index:])[0]))
	first, last := groups[0], groups[len(groups)-1]
	if len(first) < 1 || len(first) > 3 || first[0] == '0' || len(last) != 3 {
		return "", false
	}
	for _, middle := range groups[1 : len(groups)-1] {
		if len(middle) != len(groups[1]) || len(middle) != 3 && (len(middle) != 2 || len(first) > 2) {
			return "", false
		}
	}
	digits := strings.Join(groups, "")
	return digits, isDigits(digits)
}

// A numberReader reads the cells of one column, in order.
type numberReader struct {
	table   *Table
	column  int
	mark    marks // 0 until a cell shows it or needs it
	shownOn int   // the row that shows the mark
}

func (r *numberReader) read(row int) (float64, error) {
	t := r.table
	cell := t.cell(row, r.column)
	n := parseNumber(cell)
	switch {
	case n.valid == 0 && !isMissing(cell):
		return 0, t.errorAt(row, r.column, ", which is not a number; format the column as plain numbers, or read it with Labels or Texts")
	case n.valid == 0 && !t.format.AllowMissing:
		return 0, t.errorAt(row, r.column, fillItIn)
	case n.valid == 0:
		return math.NaN(), nil
	case n.valid == point|comma && n.withPoint == n.withComma:
		return n.withPoint, nil
	case t.format.Decimal != 0:
		mark := point
		if t.format.Decimal == ',' {
			mark = comma
		}
		if n.valid&mark == 0 {
			return 0, t.errorAt(row, r.column, ", but the Format's Decimal is %q", t.format.Decimal)
		}
		return n.with(mark), nil
	}
	if r.mark == 0 {
		if err := r.findMark(row); err != nil {
			return 0, err
		}
	}
	if n.valid&r.mark == 0 {
		return 0, t.errorAt(row, r.column, ", but line %d has %q; write them with the same decimal mark", t.Line(r.shownOn), t.cell(r.shownOn, r.column))
	}
	return n.with(r.mark), nil
}

// findMark settles the column's decimal mark, for the first row that depends on it.
func (r *numberReader) findMark(row int) error {
	t := r.table
	for r.shownOn = row; r.shownOn < t.Len(); r.shownOn++ {
		r.mark = parseNumber(t.cell(r.shownOn, r.column)).shows()
		if r.mark != 0 {
			return nil
		}
	}
	r.mark = t.marks()
	cell := t.cell(row, r.column)
	if t.format.Separator == ',' && strings.Contains(cell, ".") {
		r.mark |= point // as in nearly every file with commas between its fields
	}
	if r.mark != point && r.mark != comma {
		n := parseNumber(cell)
		return t.errorAt(row, r.column, ", which is %v with a decimal point and %v with a decimal comma; set the Format's Decimal", n.withPoint, n.withComma)
	}
	return nil
}

// findMarks returns the decimal marks that the columns of numbers show.
func (t *Table) findMarks() marks {
	var all marks
	for column := range t.header {
		all |= t.marksOf(column)
	}
	return all
}

// marksOf returns the decimal marks that a column shows, or 0 if it has text.
func (t *Table) marksOf(column int) marks {
	var shown marks
	for row := range t.Len() {
		cell := t.cell(row, column)
		n := parseNumber(cell)
		if n.valid == 0 && !isMissing(cell) {
			return 0
		}
		shown |= n.shows()
	}
	return shown
}
