package tabular

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/gradc/gradc/internal/limits"
)

// Labels returns each row's class, as an index into classes.
//
// If no classes are known, they are the column's different texts, sorted: by value if all are
// numbers. Two that differ only in case, spaces or the spelling of a number are then an error. To
// read a second file, such as a test set, pass the classes of the first, so that the indices agree.
//
// A cell is missing if it is empty or #N/A. Other words, such as None, may be classes.
func (t *Table) Labels(column string, known ...string) (labels []int64, classes []string, err error) {
	at, err := t.column(column)
	if err != nil {
		return nil, nil, err
	}
	classes = slices.Clone(known)
	if len(classes) == 0 {
		classes, err = t.classesIn(at)
		if err != nil {
			return nil, nil, err
		}
	}
	index := map[string]int64{}
	for i, class := range classes {
		index[norm.NFC.String(class)] = int64(i)
	}
	if len(index) < len(classes) {
		return nil, nil, fmt.Errorf("%s: a class of %q is given twice", t.path, column)
	}
	labels = make([]int64, t.Len())
	for row := range labels {
		cell := norm.NFC.String(t.cell(row, at))
		label, ok := index[cell]
		switch {
		case ok:
			labels[row] = label
		case !isMissingLabel(cell):
			return nil, nil, t.errorAt(row, at, ", which is none of the %d known classes; correct it, or add it to them", len(classes))
		case !t.format.AllowMissing:
			return nil, nil, t.errorAt(row, at, fillItIn)
		default:
			labels[row] = -1
		}
	}
	return labels, classes, nil
}

func isMissingLabel(cell string) bool { return cell == "" || cell == "#N/A" }

func (t *Table) classesIn(column int) ([]string, error) {
	type class struct {
		name  string
		value float64 // if the name is a number
		row   int     // the first that has it
	}
	var classes []class
	byKey := map[string]int{} // the place of each class, however it is spelled
	allNumbers := true
	for row := range t.Len() {
		name := norm.NFC.String(t.cell(row, column))
		if isMissingLabel(name) {
			continue
		}
		key := fold(name)
		value, isNumber := parseWith(strings.Replace(name, ",", ".", 1), '.')
		allNumbers = allNumbers && isNumber
		if isNumber && math.Abs(value) < 1e15 { // long identifiers differ in digits that a float loses
			key = strconv.FormatFloat(value, 'g', -1, 64)
		}
		switch i, seen := byKey[key]; {
		case seen && classes[i].name != name:
			return nil, fmt.Errorf("%s: line %d has the label %q, and line %d has %q; spell them alike, or pass both to Labels as known classes",
				t.path, t.Line(classes[i].row), classes[i].name, t.Line(row), name)
		case seen:
		case len(classes) == limits.CSVClasses:
			return nil, fmt.Errorf("%s: the column %q is past the limit of %d classes; if it holds identifiers, read it with Texts or Numbers",
				t.path, t.header[column], limits.CSVClasses)
		default:
			byKey[key] = len(classes)
			classes = append(classes, class{name, value, row})
		}
	}
	slices.SortFunc(classes, func(a, b class) int {
		if allNumbers && a.value != b.value {
			return cmp.Compare(a.value, b.value)
		}
		return strings.Compare(a.name, b.name)
	})
	var names []string
	for _, c := range classes {
		names = append(names, strings.Clone(c.name)) // or it would keep the whole table alive
	}
	return names, nil
}
