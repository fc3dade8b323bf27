package fuzztest

import (
	"maps"
	"slices"
	"testing/fstest"

	"golang.org/x/tools/txtar"
)

// Pack joins files of text into one input, in the txtar format, for a parser that reads a folder.
func Pack(files map[string]string) []byte {
	var archive txtar.Archive
	for _, name := range slices.Sorted(maps.Keys(files)) {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(files[name])})
	}
	return txtar.Format(&archive)
}

// Unpack undoes [Pack]. Any bytes make a folder, which may be empty.
func Unpack(data []byte) fstest.MapFS {
	folder := fstest.MapFS{}
	for _, file := range txtar.Parse(data).Files {
		folder[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	return folder
}

// JSONEdits are the edits that leave a file of JSON whole.
func JSONEdits() []Edit {
	return []Edit{
		Number,
		Swap(`true|false|null`),
		Swap(`: ?"[^"\\]*"`, `:""`, `:null`, `:" "`),
		Swap(`: ?(-?[\d.e-]+|true|false|null|\[[^][]*\]|\{[^{}]*\})`, `:[]`, `:{}`, `:[null]`, `:null`, `:1e308`, `:-1e-9`, `:0.5`),
		Swap(`"\w+":`),
	}
}
