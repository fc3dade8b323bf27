package pretrained

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/sys/robustio"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// A model is several files, which no system can replace at once. So Save first writes all of them to
// a draft, a new folder inside the model's. Only then do files move: the old ones into the draft, and
// the new ones out of it. If one cannot, the others move back.
//
// config.json leaves first and arrives last. A process that is killed meanwhile thus leaves no
// model rather than a mixture of two, and has deleted nothing. Since no file is written in
// place, neither is one that a link leads to, as all do in the hub's cache.

// checkReplaceable refuses a folder with files that must not be deleted, and would be read in place of the new model's.
func checkReplaceable(folder, weights string) error {
	if exists(folder, modelfile.Adapter) {
		return fmt.Errorf("it has an adapter, in %s, which transformers would add to the new weights: choose another folder", modelfile.Adapter)
	}
	if exists(folder, modelfile.Config) {
		if _, err := ModelType(os.DirFS(folder)); err != nil {
			return fmt.Errorf("its %s is not a model's: choose another folder", modelfile.Config)
		}
	}
	if weights == modelfile.Quantized {
		for _, name := range slices.Concat([]string{modelfile.Weights, modelfile.Index}, pickleFiles) {
			if exists(folder, name) {
				return fmt.Errorf("it has unquantized weights, in %s, which quantized ones cannot give back: choose another folder", name)
			}
		}
	}
	return nil
}

// exists counts a broken link too.
func exists(folder, name string) bool {
	_, err := os.Lstat(filepath.Join(folder, name))
	return err == nil
}

// writeFiles puts files in a draft, and on the disk, so that the old ones can be deleted.
func writeFiles(draft string, files map[string][]byte) error {
	for name, data := range files {
		name = filepath.Join(draft, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			return err
		}
		f, err := os.Create(name)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// staleFiles returns the files of an earlier model in folder that might be read with the new ones.
func staleFiles(folder string, fresh []string) []string {
	stale := []string{modelfile.Weights, modelfile.Index, modelfile.Quantized}
	shards, _ := readShards(os.DirFS(folder)) // without an index that can be read, no file is known to be a shard
	for _, shard := range shards {
		if filepath.IsLocal(shard) && strings.HasSuffix(shard, ".safetensors") {
			stale = append(stale, shard)
		}
	}
	if !exists(folder, modelfile.Config) {
		return stale
	}
	if !slices.Contains(fresh, "tokenizer.json") {
		stale = append(stale, vocabularyFiles...)
	}
	return slices.Concat(stale, tokenizerFiles, generationFiles, pictureFiles, sentenceFiles)
}

// replaceModel exchanges the model in folder for the one in draft, which has weights, config.json and the companions.
func replaceModel(folder, draft, weights string, companions map[string][]byte) error {
	fresh := append(slices.Sorted(maps.Keys(companions)), weights, modelfile.Config)
	old := filepath.Join(draft, "replaced")
	var done moves
	for _, name := range slices.Concat([]string{modelfile.Config}, fresh, staleFiles(folder, fresh)) {
		info, err := os.Lstat(filepath.Join(folder, name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return done.undo(err)
		case info.IsDir():
			return done.undo(fmt.Errorf("%s is a folder, where a model has a file", name))
		case info.Mode().IsRegular():
			os.Chmod(filepath.Join(draft, name), info.Mode().Perm()) // if there is a successor, and the file system has modes
		}
		if err := done.move(name, folder, old); err != nil {
			return done.undo(err)
		}
	}
	for _, name := range fresh {
		if err := done.move(name, draft, folder); err != nil {
			return done.undo(err)
		}
	}
	return nil
}

// moves records the files that have moved.
type moves []move

type move struct{ from, to string }

// move takes the file of the given name from one folder to another.
func (m *moves) move(name, from, to string) error {
	from = filepath.Join(from, name)
	to = filepath.Join(to, name)
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if err := robustio.Rename(from, to); err != nil {
		return err
	}
	*m = append(*m, move{from, to})
	return nil
}

// undo moves the files back, and returns cause.
func (m moves) undo(cause error) error {
	for _, move := range slices.Backward(m) {
		if err := robustio.Rename(move.to, move.from); err != nil {
			return errors.Join(cause, err) // to go on might overwrite that file
		}
	}
	return cause
}
