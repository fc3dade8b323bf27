package tabular

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/runtime"
)

func parse(f Format, content string, columns ...string) (*Table, error) {
	return f.read(strings.NewReader(content), int64(len(content)), columns)
}

// describe shows the columns x, y, note and class of a file, or the error.
func describe(f Format, content string) string {
	columns := []string{"class"}
	if f.NoHeader {
		columns = []string{"x", "y", "note", "class"}
	}
	t, err := parse(f, content, columns...)
	if err != nil {
		return err.Error()
	}
	numbers, err := Numbers[float64](t, "x", "y")
	if err != nil {
		return err.Error()
	}
	notes, err := t.Texts("note")
	if err != nil {
		return err.Error()
	}
	labels, classes, err := t.Labels("class")
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%v %q %v %v", runtime.Values[float64](numbers), notes, labels, classes)
}

const (
	note   = "\"a; \"\"b\"\",\nc\""
	clean  = "x,y,note,class\n1.5,1250," + note + ",é\n-0.25,7,d,b\n"
	german = "x;y;note;class\n1,5;1.250;" + note + ";é\n-2,50E-01;7;d;b\n"
)

func TestAsSpreadsheetsSaveIt(t *testing.T) {
	const want = `[1.5 1250 -0.25 7] ["a; \"b\",\nc" "d"] [1 0] [b é]`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("x\ty\tnote\tclass\r\n1.5\t1,250\t" + note + "\té\r\n-.25\t7\td\tb\r\n")
	_, body, _ := strings.Cut(german, "\n")
	windows := Format{Encoding: charmap.Windows1252}
	for _, c := range []struct {
		format  Format
		content string
	}{
		{content: clean},
		{content: german},
		{content: utf16},
		{content: "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")},
		{content: strings.ReplaceAll(clean, "\n", "\r")},
		{content: "sep=;\n" + german},
		{content: "sep=^\nx^y^note^class\n1.5^1'250^" + note + "^é\n\u22120.25^+7^d^b"},
		{content: "Class\nMy \"best\" data, 2nd try\n\n" + german},
		{content: "Results, class, spring\n" + german},
		{content: "Title;;;;;\n;;;;;\n;Class ;NOTE;y;x;\n1;e\u0301;" + note + ";1\u202f250;1,5;\n;;;;;\n2; b ;d;7;-0,25;\n;;;;;\n"},
		{content: "x, y, note, class\n1.5, \"1,250\", " + note + ", é\n\nx, y, note, class\n-0.25, 7, d, b"},
		{windows, strings.Replace(german, "é", "\xe9", 1)},
		{windows, "\ufeff" + german},
		{Format{NoHeader: true}, body},
	} {
		if got := describe(c.format, c.content); got != want {
			t.Errorf("%q: got %s", c.content, got)
		}
	}
}

func TestWhatIsAmbiguousIsAnError(t *testing.T) {
	const commas, semicolons = "x,y,note,class\n", "x;y;note;class\n"
	for content, want := range map[string]string{
		"":                                        "empty",
		"PK\x03\x04":                              "save the sheet as CSV",
		"1,2,a,b\n":                               `no header names the columns ["class"]`,
		commas:                                    "no rows",
		"x,x,y,class\n1,2,3,a":                    `two columns are named "x"`,
		"x,z,class\n1,2,a":                        `no column "y"`,
		commas + "1,2,caf\xe9,b":                  "line 2 is not UTF-8",
		commas + "1,5,2,a,b":                      "line 2 has 5 fields",
		commas + "1,2,a,b\n1,5,2,a,":              "line 3 has 5 fields, and the row above it 4",
		commas + "1,2,a,b\nSource: us":            "line 3 has 1 of the header's 4 fields",
		commas + "1,2,\"a,b\n1,2,a,b":             "line 2",
		commas + "1,2,a,b\nTotal:,2,,":            "line 3 starts with \"Total:\", and seems to be a row of totals",
		commas + "1,NA,a,b":                       `line 2 has "NA" in the column "y"; fill it in`,
		commas + "1,2,,b":                         `line 2 has nothing in the column "note"`,
		commas + "1,2,a,#N/A":                     "AllowMissing",
		commas + "1,\"2,500\",a,b":                "2500 with a decimal point and 2.5 with a decimal comma",
		commas + "\"0,5\",2.500,a,b":              "set the Format's Decimal",
		semicolons + "1;2.500;a;b":                "set the Format's Decimal",
		semicolons + "1.5;2;a;b\n1,5;2;a;b":       `line 3 has "1,5" in the column "x", but line 2 has "1.5"`,
		commas + "1,2,a,Spam\n1,2,a,spam":         `line 2 has the label "Spam", and line 3 has "spam"`,
		"sep=,\n" + commas + "1,2,a,1\n1,2,a,1.0": `line 3 has the label "1", and line 4 has "1.0"`,
	} {
		if got := describe(Format{}, content); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}

func column[T float32 | float64 | int32 | int64](f Format, cells ...string) string {
	t, err := parse(f, "i;x\n0;"+strings.Join(cells, "\n0;"), "x")
	if err != nil {
		return err.Error()
	}
	numbers, err := Numbers[T](t, "x")
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(runtime.Values[T](numbers))
}

func TestNumbers(t *testing.T) {
	for _, c := range [][2]string{
		{column[float64](Format{}, "1.234", "0.125"), "[1.234 0.125]"},
		{column[int64](Format{}, "1.234", "1.234.567"), "[1234 1234567]"},
		{column[int32](Format{}, "1,234", "12,34,567.00"), "[1234 1234567]"},
		{column[float64](Format{}, "1,234", "1234,567"), "[1.234 1234.567]"},
		{column[float64](Format{Decimal: ','}, "1.234", "1,234"), "[1234 1.234]"},
		{column[float64](Format{Decimal: ','}, "1.5"), "the Format's Decimal is ','"},
		{column[float32](Format{AllowMissing: true}, "", "n/a", "1e3"), "[NaN NaN 1000]"},
		{column[int32](Format{AllowMissing: true}, ""), "i32 cannot hold"},
		{column[float32](Format{}, "1e39"), "f32 cannot hold"},
		{column[int32](Format{}, "3000000000"), "i32 cannot hold"},
		{column[int32](Format{}, "1.5"), "i32 cannot hold"},
		{column[int64](Format{}, "9007199254740993"), "i64 cannot hold"},
	} {
		if !strings.Contains(c[0], c[1]) {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
	for _, cell := range []string{"12%", "$5", "(5)", "5-", "--5", "1_0", "0x10", "Inf", "1e999", "1.2.3", "01.02.2024", "1 2", "1,2,345", "1.234 567", "e", ".", ",", "#DIV/0!"} {
		if got := column[float64](Format{}, cell); !strings.Contains(got, "not a number") {
			t.Errorf("%s gives %s", cell, got)
		}
	}
}

func TestLabels(t *testing.T) {
	table, err := parse(Format{AllowMissing: true}, "i,class\n0,10\n1,9\n2,\n3,-1", "class")
	if err != nil {
		t.Fatal(err)
	}
	long, err := parse(Format{}, "class\n-10000000000000001\n-10000000000000000", "class")
	if err != nil {
		t.Fatal(err)
	}
	if _, classes, err := long.Labels("class"); len(classes) != 2 {
		t.Errorf("two long identifiers give the classes %v: %v", classes, err)
	}
	for known, want := range map[string]string{
		"":          "[2 1 -1 0] [-1 9 10] <nil>",
		"9 8 10 -1": "[2 0 -1 3] [9 8 10 -1] <nil>",
		"10 -1":     `line 3 has "9" in the column "class", which is none of the 2 known classes`,
	} {
		if got := fmt.Sprintln(table.Labels("class", strings.Fields(known)...)); !strings.Contains(got, want) {
			t.Errorf("with %q: got %s", known, got)
		}
	}
}

func TestAMisspeltLabelDoesNotStayAmongTheFeatures(t *testing.T) {
	table, err := parse(Format{}, "x,price\n1,2\n", "x")
	if err != nil {
		t.Fatal(err)
	}
	if names, err := table.Columns("prize"); err == nil || !strings.Contains(err.Error(), `no column "prize"`) {
		t.Errorf("got %q, and the error %v", names, err)
	}
}

func TestTooLargeIsNotRead(t *testing.T) {
	if _, err := (Format{}).read(nil, 1<<31, []string{"x"}); err != errTooLarge {
		t.Error(err)
	}
}

func TestAnExampleThatEqualsTheHeaderIsNotDropped(t *testing.T) {
	for column, content := range map[string]string{"word": "word\nwood\nword\n", "1": "0,1\n1,1\n0,1\n"} {
		if _, err := parse(Format{}, content, column); err == nil || !strings.Contains(err.Error(), "line 3 is the same as the header") {
			t.Errorf("%q: got %v", content, err)
		}
	}
	if table, err := parse(Format{NoHeader: true}, "wood\nword\n", "word"); err != nil || table.Len() != 2 {
		t.Errorf("without a header, got %v, %v", table, err)
	}
}

func TestRowsPastALimit(t *testing.T) {
	commas := strings.Repeat(",", limits.CSVSeparators)
	long := strings.Repeat("a", limits.CSVRow+2)
	_, inLine := parse(Format{}, "x,class\n"+long, "class")
	_, inHeader := parse(Format{Separator: ','}, "x,class"+commas+commas, "class")
	_, inRow := parse(Format{Separator: ','}, "x,class\n1,a\n\n1,\""+commas, "class")
	_, inBytes := io.Copy(io.Discard, &source{text: long, separator: ","})
	for want, err := range map[string]error{
		"line 2 is too long":                             inLine,
		"line 1 is past the limit of 1048576 separators": inHeader,
		"line 4 is past the limit of 1048576 separators": inRow,
		"line 1 is past the limit of 32 MiB":             inBytes,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// Whatever is accepted has the same cells once it is saved as plain CSV. Its labels name its
// cells, and its numbers are the same without the fast path.
func FuzzRead(f *testing.F) {
	records := func(t *Table) (all [][]string) {
		for row := range t.Len() {
			var record []string
			for column := range t.header {
				record = append(record, t.cell(row, column))
			}
			all = append(all, record)
		}
		return all
	}
	fuzztest.Target{
		Seeds: [][]byte{
			[]byte(clean), []byte(german), []byte("sep=;\r\ntitle\r\n" + german),
			[]byte("\ufeffx\ty\tnote\tclass\r1'250.5\tNA\t\t1\r12,34,567\t1e3\ta\t#N/A\r"), []byte("\xff\xfec\x00l\x00a\x00s\x00s\x00\n\x00\xe9\x00"),
		},
		Edits:    []fuzztest.Edit{fuzztest.Byte, fuzztest.Cut, fuzztest.Number, fuzztest.Swap(`[,;."\n]`, "\t", " ", "\u00a0", "\r")},
		Variants: 200,
		Check: func(t *testing.T, data []byte) {
			for _, format := range []Format{{}, {AllowMissing: true, Decimal: ','}, {NoHeader: true, Encoding: charmap.Windows1252}} {
				fuzztest.Frugal(t, len(data), func() { describe(format, string(data)) })
			}
			first, err := parse(Format{}, string(data), "class")
			if err == nil {
				checkCells(t, first)
			}
			if err != nil || strings.Contains(string(data), "\ufeff") { // a mark that moves to the start of a line is dropped
				return
			}
			var saved strings.Builder
			if err := csv.NewWriter(&saved).WriteAll(append([][]string{first.header}, records(first)...)); err != nil {
				t.Fatal(err)
			}
			second, err := parse(Format{Separator: ','}, "\n"+saved.String(), "class")
			if err != nil || !slices.EqualFunc(records(first), records(second), slices.Equal) {
				t.Errorf("saved as %q, it differs: %v", &saved, err)
			}
		},
	}.Run(f)
}

func checkCells(t *testing.T, table *Table) {
	for row := range table.Len() {
		for column := range table.header {
			if cell := table.cell(row, column); parseNumber(cell) != parseBothWays(cell) {
				t.Errorf("%q is %v, but %v without the fast path", cell, parseNumber(cell), parseBothWays(cell))
			}
		}
	}
	labels, classes, err := table.Labels("class")
	if err != nil {
		return
	}
	texts, _ := table.Texts("class")
	for row, label := range labels {
		if classes[label] != norm.NFC.String(texts[row]) {
			t.Errorf("%q has the label of %q", texts[row], classes[label])
		}
	}
}
