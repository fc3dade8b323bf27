// Package imagefolder reads a folder of pictures that has a folder for each class, as
// torchvision's ImageFolder does.
//
// It reads JPEG, PNG, GIF, BMP, TIFF and WebP, and knows a file by its contents, whatever its
// name. It is apart from package train so that only programs that read pictures link the decoders.
package imagefolder

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"image"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/gradc/gradc/internal/imaging"
)

// A Folder lists labelled pictures, by class and then by name.
type Folder struct {
	Classes []string
	Paths   []string
	Labels  []int64 // for each path, an index into Classes

	// Skipped lists the files that are no pictures, or that lie in no class's folder. It leaves out
	// hidden files, and those that file managers make, such as Thumbs.db and __MACOSX.
	Skipped []string
}

// Open lists the pictures in dir's folders and below them. It reads only their headers, and fails
// if one is damaged, too large, or in a format that it cannot read.
//
// If no classes are known, they are the names of the folders that have pictures, sorted. To open
// a second folder, such as a test set, pass the classes of the first, so that the labels agree.
// Names that differ only in Unicode normalization, as when they come from a Mac, are one class.
func Open(dir string, known ...string) (*Folder, error) {
	var w walker
	found, err := w.classes(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{Classes: slices.Clone(known), Skipped: w.skipped}
	if len(known) == 0 {
		f.Classes, err = chooseClasses(dir, found)
		if err != nil {
			return nil, err
		}
	}
	for label, name := range f.Classes {
		name = norm.NFC.String(name)
		for _, path := range found[name].paths {
			f.Paths = append(f.Paths, path)
			f.Labels = append(f.Labels, int64(label))
		}
		delete(found, name)
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if len(found[name].paths) > 0 {
			return nil, fmt.Errorf("%s: the folder %q is none of the %d known classes; rename it, or add it to them", dir, name, len(known))
		}
	}
	if len(f.Paths) == 0 {
		return nil, errNoClasses(dir)
	}
	return f, nil
}

func errNoClasses(dir string) error {
	return fmt.Errorf("%s has no folder with pictures; put each class's pictures in a folder with its name", dir)
}

// A class is what the folders of one name hold.
type class struct {
	paths    []string
	hasOther bool // whether any file was skipped
	isFlat   bool // whether any picture lies directly in the folder
}

// splitNames are the usual names of the folders above those of the classes.
var splitNames = []string{"train", "training", "val", "valid", "validation", "test", "testing"}

func chooseClasses(dir string, found map[string]class) ([]string, error) {
	var names []string
	spelling := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		c := found[name]
		key := strings.ToLower(strings.TrimSpace(name))
		switch {
		case len(c.paths) == 0 && c.hasOther: // notes or annotations
			continue
		case len(c.paths) == 0: // leaving it out would shift the labels of the classes after it
			return nil, fmt.Errorf("%s: the folder %q is empty; remove it, or pass the known classes to Open", dir, name)
		case spelling[key] != "":
			return nil, fmt.Errorf("%s has the folders %q and %q; merge them, or pass both to Open as known classes", dir, spelling[key], name)
		case !c.isFlat && slices.Contains(splitNames, key):
			return nil, fmt.Errorf("%s: the folder %q seems to hold classes, and not to be one; open it instead, or pass the known classes to Open", dir, name)
		}
		spelling[key] = name
		names = append(names, name)
	}
	switch len(names) {
	case 0:
		return nil, errNoClasses(dir)
	case 1:
		return nil, fmt.Errorf("%s has only the class %q; if the classes are inside that folder, open it instead, and otherwise pass the known classes to Open", dir, names[0])
	}
	return names, nil
}

// A walker searches folders. It follows links, since data sets are often put together from them.
type walker struct {
	skipped []string
	visited map[string]bool // the real paths of one class's folders, since links may form a ring
}

// classes returns what each of dir's folders holds, by its normalized name.
func (w *walker) classes(dir string) (map[string]class, error) {
	folders, files, err := w.list(dir)
	if err != nil {
		return nil, err
	}
	w.skipped = append(w.skipped, files...)
	root, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	found := map[string]class{}
	for _, folder := range folders {
		name := norm.NFC.String(filepath.Base(folder))
		c := found[name]
		skippedBefore := len(w.skipped)
		w.visited = map[string]bool{root: true}
		paths, err := w.pictures(folder)
		if err != nil {
			return nil, err
		}
		c.paths = append(c.paths, paths...)
		c.hasOther = c.hasOther || len(w.skipped) > skippedBefore
		c.isFlat = c.isFlat || len(paths) > 0 && filepath.Dir(paths[0]) == folder
		slices.SortStableFunc(c.paths, func(a, b string) int { return cmp.Compare(norm.NFC.String(a), norm.NFC.String(b)) })
		found[name] = c
	}
	return found, nil
}

// pictures returns those in a folder, and then those below it.
func (w *walker) pictures(dir string) ([]string, error) {
	resolved, err := realPath(dir)
	if err != nil || w.visited[resolved] {
		return nil, err
	}
	w.visited[resolved] = true
	folders, files, err := w.list(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, path := range files {
		switch _, err := measure(path); {
		case err == nil:
			paths = append(paths, path)
		case errors.Is(err, image.ErrFormat) && !isNamedAsPicture(path):
			w.skipped = append(w.skipped, path)
		default:
			return nil, fmt.Errorf("%w; replace or remove the file", err)
		}
	}
	for _, folder := range folders {
		below, err := w.pictures(folder)
		if err != nil {
			return nil, err
		}
		paths = append(paths, below...)
	}
	return paths, nil
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// litter is what file managers and archivers leave, besides hidden files.
var litter = []string{"__macosx", "thumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin", "system volume information", "lost+found"}

// list returns the paths of a folder's folders and of its regular files.
func (w *walker) list(dir string) (folders, files []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") || slices.Contains(litter, strings.ToLower(e.Name())) {
			continue
		}
		path := filepath.Join(dir, e.Name())
		switch info, err := os.Stat(path); {
		case err != nil:
			return nil, nil, fmt.Errorf("%w; if it is a link, repair or remove it", err)
		case info.IsDir():
			folders = append(folders, path)
		case info.Mode().IsRegular():
			files = append(files, path)
		default: // a pipe would never end
			w.skipped = append(w.skipped, path)
		}
	}
	return folders, files, nil
}

// pictureExtensions promise a picture. Such a file that cannot be read is an error: skipping it
// would lose examples, such as all that came from one phone.
var pictureExtensions = strings.Fields(`.jpg .jpeg .jpe .jfif .png .gif .bmp .tif .tiff .webp
	.heic .heif .avif .jxl .jp2 .pbm .pgm .ppm .pnm .tga .psd .svg .exr .dcm .cr3 .orf .raf .rw2`)

func isNamedAsPicture(path string) bool {
	return slices.Contains(pictureExtensions, strings.ToLower(filepath.Ext(path)))
}

// measure returns the number of a picture's pixels.
func measure(path string) (int, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	// A TIFF file's header is often at its end. Its decoder keeps all that comes before in memory,
	// unless it can read at an offset, which package image would hide behind a buffer of its own.
	pixels, err := imaging.Measure(struct {
		*bufio.Reader
		io.ReaderAt
	}{bufio.NewReader(file), file})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return pixels, nil
}
