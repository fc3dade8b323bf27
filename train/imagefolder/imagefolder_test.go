package imagefolder

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/imaging"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/runtime"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func samples() []string {
	return slices.DeleteFunc(must(filepath.Glob("testdata/*.*")), func(path string) bool { return !isNamedAsPicture(path) })
}

func TestEveryFormGivesThePicture(t *testing.T) {
	for _, path := range samples() {
		want := [3][4]int{{255, 0, 0, 255}, {0, 255, 0, 255}, {0, 0, 255, 255}} // by colour and quarter
		if strings.Contains(path, "grey") {
			want = [3][4]int{{76, 150, 29, 255}, {76, 150, 29, 255}, {76, 150, 29, 255}}
		}
		got := runtime.Values[uint8](must(Read([]string{path}, 8, 6)))
		for c := range 3 {
			for quarter, at := range []int{1*6 + 0, 1*6 + 5, 6*6 + 0, 6*6 + 5} {
				if d := int(got[c*48+at]) - want[c][quarter]; max(d, -d) > 3 {
					t.Errorf("%s: colour %d of quarter %d is off by %d", path, c, quarter, d)
				}
			}
		}
	}
}

func TestAPictureThatIsCutOffIsAnError(t *testing.T) {
	for _, path := range samples() {
		file := must(os.ReadFile(path))
		want := must(imaging.Decode(file))
		for n := 0; n < len(file); n += 7 {
			if got, err := imaging.Decode(file[:n]); err == nil && !bytes.Equal(got.Pix, want.Pix) {
				t.Errorf("the first %d of the %d bytes of %s give another picture", n, len(file), path)
				break
			}
		}
	}
}

// folder makes the files in a list. A name may be followed by = and contents; the default is a picture.
func folder(t *testing.T, list string) string {
	dir := t.TempDir()
	for entry := range strings.FieldsSeq(list) {
		name, content, ok := strings.Cut(entry, "=")
		if !ok {
			content = string(must(os.ReadFile("testdata/plain.png")))
		}
		path := filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o777))
		must(0, os.WriteFile(path, []byte(content), 0o666))
	}
	return dir
}

func TestFoldersAsPeopleKeepThem(t *testing.T) {
	dir := folder(t, `dog/B.PNG dog/a.jpg dog/more/unnamed caf`+"\u00e9/2.png cafe\u0301/1.png"+`
		.DS_Store=x dog/._a.jpg=x dog/Thumbs.db=x __MACOSX/dog/._a.jpg=x dog/.ipynb_checkpoints/a.png dog/@eaDir/a.jpg
		README.txt=x cover.png dog/notes.txt=x notes/todo.txt=x`)
	os.Symlink(dir, filepath.Join(dir, "dog", "ring")) // where the system allows it
	f := must(Open(dir))
	base := func(paths []string) (names []string) {
		for _, path := range paths {
			names = append(names, filepath.Base(path))
		}
		return names
	}
	const want = "[caf\u00e9 dog] [1.png 2.png B.PNG a.jpg unnamed] [0 0 1 1 1] [README.txt cover.png notes.txt todo.txt]"
	if got := fmt.Sprint(f.Classes, base(f.Paths), f.Labels, base(f.Skipped)); got != want {
		t.Errorf("got %s", got)
	}
	if shape := must(Read(f.Paths, 2, 5)).Shape(); !slices.Equal(shape, []int{5, 3, 2, 5}) {
		t.Error(shape)
	}
	if test := must(Open(folder(t, "dog/a.png"), f.Classes...)); !slices.Equal(test.Labels, []int64{1}) {
		t.Errorf("with known classes, the labels are %v", test.Labels)
	}
	if _, err := Open(dir, "dog"); err == nil || !strings.Contains(err.Error(), "none of the 1 known classes") {
		t.Error(err)
	}
}

func TestBadFolders(t *testing.T) {
	for list, want := range map[string]string{
		"1.png 2.png":                            "put each class's pictures in a folder",
		"pets/cat/1.png pets/dog/1.png":          `only the class "pets"`,
		"train/cat/1.png val/cat/1.png":          `"train" seems to hold classes`,
		"a/1.png b/.DS_Store=x c/1.png":          `"b" is empty`,
		"a/1.png b/1.HEIC=....ftypheic":          "1.HEIC: image: unknown format: convert the picture",
		"a/1.png b/1.jpg=":                       "1.jpg",
		"a/1=GIF89a\xff\xff\xff\xff\x00\x00\x00": "65535 by 65535 pixels",
	} {
		if _, err := Open(folder(t, list)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", list, err, want)
		}
	}
	if _, err := chooseClasses("", map[string]class{"Cat": {paths: []string{"a"}}, "cat": {paths: []string{"b"}}}); err == nil {
		t.Error("Cat and cat are two classes")
	}
}

func FuzzDecode(f *testing.F) {
	var seeds [][]byte
	for _, path := range samples() {
		seeds = append(seeds, must(os.ReadFile(path)))
	}
	fuzztest.Target{
		Seeds:    seeds,
		Edits:    []fuzztest.Edit{fuzztest.Byte, fuzztest.Cut, withChecksums},
		Variants: 200,
		Check: func(t *testing.T, data []byte) {
			pixels, err := imaging.Measure(bytes.NewReader(data))
			if err != nil || pixels > 1<<16 { // large ones are only slow
				return
			}
			var picture *image.NRGBA
			const tiffBuffers = 20 << 10 // KiB: that decoder reads 10 MiB at a time, however short the file is
			fuzztest.Frugal(t, len(data)+pixels/16+tiffBuffers, func() { picture, err = imaging.Decode(data) })
			if err == nil {
				if got := picture.Rect.Dx() * picture.Rect.Dy(); got > pixels {
					t.Errorf("the header has %d pixels, and the picture %d", pixels, got)
				}
				must(0, decodeInto(make([]uint8, 3*5*3), data, imaging.Size{Height: 5, Width: 3}))
			}
		},
	}.Run(f)
}

// withChecksums changes a byte. In a PNG file it then corrects the chunks' checksums, or no change would get past them.
func withChecksums(rng *rand.Rand, data []byte) []byte {
	data = fuzztest.Byte(rng, data)
	chunks, isPNG := bytes.CutPrefix(data, []byte("\x89PNG\r\n\x1a\n"))
	for isPNG && len(chunks) >= 12 && int64(binary.BigEndian.Uint32(chunks)) <= int64(len(chunks)-12) {
		end := 8 + binary.BigEndian.Uint32(chunks)
		binary.BigEndian.PutUint32(chunks[end:], crc32.ChecksumIEEE(chunks[4:end]))
		chunks = chunks[end+4:]
	}
	return data
}

func TestOpenReadsOnlyTheHeaderOfATIFF(t *testing.T) {
	const header = 64 << 20 // where it starts: a table of no entries
	path := filepath.Join(t.TempDir(), "a.tiff")
	must(0, os.WriteFile(path, binary.LittleEndian.AppendUint32([]byte("II*\x00"), header), 0o666))
	must(0, os.Truncate(path, header+6))
	fuzztest.Frugal(t, 0, func() {
		if _, err := measure(path); err == nil {
			t.Error("a picture of no size was accepted")
		}
	})
}
