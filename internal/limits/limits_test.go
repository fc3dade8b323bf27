package limits

import (
	"fmt"
	"math/bits"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/sys/memory"
)

func TestTheManualGivesEachLimit(t *testing.T) {
	page, err := os.ReadFile("../../docs/formats.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := strings.Split(strings.ReplaceAll(string(page), ",", ""), "\n")
	power := func(n uint64) string { return fmt.Sprint("2^", bits.Len64(n)-1) }
	for start, limit := range map[string]any{
		"Axes":                           Rank,
		"Size of one axis":               power(Size+1) + " − 1",
		"Elements |":                     power(Elements),
		"Regions":                        Depth,
		"Bodies":                         Depth / 2,
		"Graphs and functions":           ONNXDepth,
		"A checkpoint's":                 fmt.Sprint(CheckpointHeader/1e6, " MB"),
		"An NPY file's":                  memory.Bytes(NPYHeader),
		"A CSV file":                     memory.Bytes(CSVFile + 1),
		"One of its rows":                memory.Bytes(CSVRow),
		"Separators in a row":            power(CSVSeparators),
		"Rows that are searched":         CSVLead,
		"Classes that":                   power(CSVClasses),
		"Pixels of":                      Pixels,
		"Height or width":                Side,
		"A file of JSON":                 memory.Bytes(ModelText),
		"Layers":                         ModelLayers,
		"A picture's file":               memory.Bytes(PictureFile),
		"Modules":                        Modules,
		"Bytes in a token":               Token,
		"Steps in a tokenizer's":         TokenizerSteps,
		"Factor by which":                TokenizerGrowth,
		"Its text":                       memory.Bytes(ChatTemplate),
		"Statements":                     ChatDepth,
		"Work of one run":                memory.Bytes(ChatWork),
		"More work for each message":     memory.Bytes(ChatWorkPerMessage),
		"More work for each byte":        ChatWorkPerByte,
		"The file":                       memory.Bytes(ONNXFile + 1),
		"Nodes":                          power(ONNXNodes),
		"Tensors in a file":              ONNXOverlap,
		"Elements in a node":             power(ONNXResult),
		"Shape arithmetic":               memory.Bytes(ONNXComputed),
		"Entries in a list":              power(ONNXList),
		"Iterations of a loop that must": ONNXUnrolled,
		"Iterations of a loop that can":  ONNXCounted,
		"Rows of `Det`":                  ONNXDet,
	} {
		if !slices.ContainsFunc(rows, func(row string) bool {
			return strings.HasPrefix(row, "| "+start) && strings.Contains(row, fmt.Sprintf("| %v |", limit))
		}) {
			t.Errorf("no row gives %v for %q", limit, start)
		}
	}
}
