package runtime

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/internal/sys/robustio"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// Load reads variables from a safetensors file, or from the shards that a JSON index
// lists, if path ends in ".json" and is one. It assigns all at once, or none.
//
// Within what the options cover, the file must hold exactly the module's variables,
// with their types and shapes; only floats are converted, or quantized. A PyTorch state dict has no
// optimizer state, so load it with [WeightsOnly]. It may have a tied weight under
// any or all of its names.
//
// Unless [WeightsOnly] or [Only] is given, the seed and the functions' counts of calls
// are restored too, so that random draws continue as they would have. Only one among a
// module and its forks continues a checkpoint's draws; the others get numbers of their own.
func (m *Module) Load(path string, opts ...Option) error {
	if err := m.load(opts, func(l *loader) error { return l.readPath(disk{}, path) }); err != nil {
		return fmt.Errorf("load %s: %w", path, err)
	}
	return nil
}

// LoadFrom is like [Module.Load], but reads from r, up to the end of the checkpoint.
func (m *Module) LoadFrom(r io.Reader, opts ...Option) error {
	if err := m.load(opts, func(l *loader) error { return l.readStream(r) }); err != nil {
		return fmt.Errorf("load: %w", err)
	}
	return nil
}

func (m *Module) load(opts []Option, read func(*loader) error) error {
	staged := staging{}
	defer staged.free() // the old buffers, or after an error the new ones
	l, err := m.newLoader(opts, staged)
	if err != nil {
		return err
	}
	if err := read(l); err != nil {
		return err
	}
	if err := l.judgeStrays(); err != nil {
		return err
	}
	if err := l.verdict([]*loader{l}); err != nil {
		return err
	}
	m.exchange(staged, l.keys())
	return nil
}

// An origin is a checkpoint that gives a new module first values.
type origin struct {
	files fs.FS
	path  string
	opts  []Option
}

// readOrigins stages what the checkpoints have. It uses nothing of m's functions, which are still being compiled.
func (m *Module) readOrigins(origins []origin, staged staging) ([]*loader, error) {
	var loaders []*loader
	for _, o := range origins {
		l, err := m.newLoader(o.opts, staged)
		if err == nil {
			err = l.readPath(o.files, o.path)
		}
		if err == nil {
			err = l.judgeStrays() // before a later checkpoint replaces what they are copies of
		}
		if err != nil {
			return nil, fmt.Errorf("load %s: %w", o.path, err)
		}
		loaders = append(loaders, l)
	}
	for i, l := range loaders {
		if err := l.verdict(loaders); err != nil {
			return nil, fmt.Errorf("load %s: %w", origins[i].path, err)
		}
	}
	return loaders, nil
}

func (m *Module) newLoader(opts []Option, staged staging) (*loader, error) {
	sel, err := m.selection(opts)
	return &loader{module: m, selection: sel, seen: map[string]bool{}, staged: staged, mismatches: map[string][]string{}, floatHashes: map[int]*maphash.Hash{}}, err
}

// A loader gathers a checkpoint, and all that is wrong with it, before anything is assigned.
// It matches each file's header with the module, and then reads the tensors straight into
// the buffers that will become the variables'.
type loader struct {
	*selection
	module     *Module
	seen       map[string]bool // the file's names, renamed
	staged     staging
	draws      draws
	index      shardIndex // empty for a single file
	strays     []*stray
	mismatches map[string][]string // by their kind
	precision  quant.Precision     // to which the checkpoint is quantized, if it is

	floatHashes map[int]*maphash.Hash // of what the variables that are quantized on the way were read from
}

// draws is what a checkpoint's metadata says of random draws.
type draws struct {
	seed  *int64
	calls map[string]int64
	forks *forkState
}

// A shardIndex is the JSON file that lists the files of a sharded checkpoint.
type shardIndex struct {
	Shards   map[string]string `json:"weight_map"` // by tensor
	Metadata map[string]any    `json:"metadata"`
}

// disk opens the system's files, by any path.
type disk struct{}

func (disk) Open(path string) (fs.File, error) { return robustio.Open(path) }

// An openFile reads from the start of a file.
type openFile struct {
	*bufio.Reader
	file fs.File
}

// withFile calls read with the file's contents.
func withFile(files fs.FS, path string, read func(openFile) error) error {
	if files == nil {
		return errors.New("the file system is nil")
	}
	f, err := files.Open(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err // the caller names the path
	} else if err != nil {
		return err
	}
	defer f.Close()
	return read(openFile{bufio.NewReader(f), f})
}

// readPath reads a checkpoint or an index. The name alone cannot tell which, since Save takes any.
func (l *loader) readPath(files fs.FS, path string) error {
	return withFile(files, path, func(f openFile) error {
		if strings.EqualFold(filepath.Ext(path), ".json") && !safetensors.Sniff(f.Reader) {
			dir, _ := filepath.Split(path)
			return l.readShards(f, files, dir)
		}
		return l.readFile(f)
	})
}

func (l *loader) readShards(index io.Reader, files fs.FS, dir string) error {
	text, err := io.ReadAll(index)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &l.index); err != nil {
		return fmt.Errorf("not the index of a sharded checkpoint: %w", err)
	}
	if len(l.index.Shards) == 0 {
		return errors.New("not the index of a sharded checkpoint: it has no weight_map")
	}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(l.index.Shards))) {
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("the shard %q is outside the index's folder", shard)
		}
		if err := withFile(files, dir+path.Clean(shard), l.readFile); err != nil {
			return fmt.Errorf("shard %s: %w", shard, err)
		}
	}
	return nil
}

// readFile reads a checkpoint that nothing may follow.
func (l *loader) readFile(f openFile) error {
	at, seekable := f.file.(io.ReaderAt)
	info, err := f.file.Stat()
	if err == nil && seekable && info.Mode().IsRegular() {
		file, requests, err := l.readHeader(f)
		if err != nil {
			return err
		}
		return file.ReadAt(at, info.Size(), requests, l.module.threads)
	}
	// It is a pipe, say, or lies in an archive.
	if err := l.readStream(f); err != nil {
		return err
	}
	switch _, err := f.ReadByte(); err {
	case nil:
		return safetensors.ErrTrailing
	case io.EOF:
		return nil
	default:
		return err // an archive tells of a wrong checksum only here
	}
}

func (l *loader) readStream(r io.Reader) error {
	file, requests, err := l.readHeader(r)
	if err != nil {
		return err
	}
	return file.Read(requests)
}

// readHeader matches a file's names with the module's, and returns what is to be read of it.
func (l *loader) readHeader(r io.Reader) (*safetensors.Reader, []safetensors.Request, error) {
	file, err := safetensors.NewReader(r)
	if err != nil {
		return nil, nil, err
	}
	optimizer, err := l.readMetadata(file.Metadata)
	if err != nil {
		return nil, nil, err
	}
	l.precision = cmp.Or(l.precision, precisionOf(file))
	aliases := l.aliases(file)
	targets := make([][]int, len(file.Entries))
	var filled []int
	strays := len(l.strays)
	for i, e := range file.Entries {
		targets[i] = l.match(file, e, aliases[e.Name], optimizer[e.Name])
		filled = append(filled, l.module.filledBy(e, targets[i])...)
	}
	var requests []safetensors.Request
	for _, s := range l.strays[strays:] {
		requests = append(requests, s.request())
	}
	if len(l.mismatches) > 0 { // nothing will be assigned
		return file, requests, nil
	}
	if err := memory.Expect(l.module.bytesOf(filled)); err != nil {
		return nil, nil, fmt.Errorf("no room for the variables: %w", err)
	}
	for i, e := range file.Entries {
		if len(targets[i]) == 0 {
			continue
		}
		request, err := l.stage(e, targets[i])
		if err != nil {
			return nil, nil, fmt.Errorf("no room for the variables: %w", err)
		}
		requests = append(requests, request)
	}
	return file, requests, nil
}

// match returns the variables that get e: those that have its name or one of its aliases.
func (l *loader) match(file *safetensors.Reader, e *safetensors.Entry, aliases []string, optimizer bool) (targets []int) {
	var names []string
	for _, name := range append([]string{e.Name}, aliases...) {
		if renamed, ok := l.rename(name); ok {
			names = append(names, renamed)
		}
	}
	if len(names) == 0 {
		return nil
	}
	known := false
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if i, ok := l.module.varIndex[name]; ok {
			known = true
			if l.admit(e, l.module.vars[i]) {
				targets = append(targets, i)
				if l.module.vars[i].quantizes(e) {
					l.admitFloats(i)
				}
			}
		}
		l.seen[name] = true
	}
	switch own := names[0]; {
	case known || !l.covers(own, optimizer) || inAny(own, l.unexpected):
	case optimizer:
		l.mismatch("unexpected", own, e.String()+optimizerHint)
	default:
		l.addStray(file, e, own)
	}
	for _, i := range targets {
		if v, first := l.module.vars[i], l.module.vars[targets[0]]; v.readAs(e) != first.readAs(e) {
			l.mismatch("misshapen", v.Name, fmt.Sprintf("tied to %s in the checkpoint, but of another type in the model", first.Name))
		}
	}
	return targets
}

// stage returns the request that reads e into a buffer for each of the targets.
func (l *loader) stage(e *safetensors.Entry, targets []int) (safetensors.Request, error) {
	m := l.module
	for _, i := range m.filledBy(e, targets) {
		if l.staged[i] == nil { // or an earlier checkpoint has it too
			buffer, err := m.device.Allocate(m.vars[i].bytes())
			if err != nil {
				return safetensors.Request{}, err
			}
			l.staged[i] = buffer
		}
	}
	var sinks []func(offset int, block []byte) error
	for _, i := range targets {
		if m.vars[i].quantizes(e) {
			sinks = append(sinks, l.quantizing(i))
		} else {
			sinks = append(sinks, l.staged[i].CopyIn)
		}
	}
	return safetensors.Request{Entry: e, DType: m.vars[targets[0]].readAs(e), Accept: func(offset int, block []byte) error {
		for _, sink := range sinks {
			if err := sink(offset, block); err != nil {
				return err
			}
		}
		return nil
	}}, nil
}

// readMetadata returns which of the file's names are an optimizer's.
func (l *loader) readMetadata(metadata map[string]string) (map[string]bool, error) {
	var (
		err     error
		version int
		names   []string
		d       draws
	)
	decode := func(key string, field any) {
		if text, ok := metadata[key]; ok && err == nil && json.Unmarshal([]byte(text), field) != nil {
			err = fmt.Errorf("the metadata is damaged: %s is %.40q", key, text)
		}
	}
	if decode(versionKey, &version); version > checkpointVersion {
		return nil, fmt.Errorf("the checkpoint has format version %d, and this gradc reads up to %d: use a newer gradc", version, checkpointVersion)
	}
	decode(optimizerKey, &names)
	decode(seedKey, &d.seed)
	decode(callsKey, &d.calls)
	decode(forksKey, &d.forks)
	if err != nil {
		return nil, err
	}
	if d.seed != nil && l.resumes() {
		l.draws = d
	}
	optimizer := map[string]bool{}
	for _, name := range names {
		optimizer[name] = true
	}
	return optimizer, nil
}

// keys returns the state of random draws that the module is to continue, or nil.
func (l *loader) keys() *keyState {
	d := l.draws
	if d.seed == nil {
		return nil
	}
	keys := &keyState{seed: *d.seed}
	for _, name := range l.module.funcNames {
		keys.counts = append(keys.counts, d.calls[name])
	}
	if d.forks != nil {
		keys.forks = *d.forks
	} else {
		// The file was written when draws did not depend on their function's name. One
		// function can continue that stream, by a seed that cancels its name.
		keys.seed ^= program.Stream(l.module.busiestSampler(d.calls))
	}
	return keys
}

// busiestSampler names the function that draws and has had the most calls, or returns "".
func (m *Module) busiestSampler(calls map[string]int64) string {
	busiest, most := "", int64(0)
	for _, name := range slices.Sorted(slices.Values(m.funcNames)) {
		if calls[name] > most && m.Func(name).fn.permanent[0].Draws {
			busiest, most = name, calls[name]
		}
	}
	return busiest
}

// admit reports whether an entry that has v's name should be read into it.
func (l *loader) admit(e *safetensors.Entry, v *variable) bool {
	switch {
	case !l.covers(v.Name, v.Optimizer):
	case l.seen[v.Name]:
		l.mismatch("repeated", v.Name, "the checkpoint has it twice")
	case !v.fits(e):
		l.mismatch("misshapen", v.Name, fmt.Sprintf("%v in the checkpoint, %s in the model", e, v.typeString()))
	default:
		return true
	}
	return false
}

const optimizerHint = ", an optimizer's state, which WeightsOnly leaves out"

func (l *loader) mismatch(kind, name, detail string) {
	l.mismatches[kind] = append(l.mismatches[kind], name+": "+detail)
}

// mismatchError lists the first mismatches of each kind. One cause often makes hundreds.
func (l *loader) mismatchError() error {
	const most = 10
	lines := []string{"the checkpoint does not match the model" + l.precisionHint() + ":"}
	for _, kind := range slices.Sorted(maps.Keys(l.mismatches)) {
		all := slices.Sorted(slices.Values(l.mismatches[kind]))
		for _, mismatch := range all[:min(len(all), most)] {
			lines = append(lines, kind+" "+mismatch)
		}
		if len(all) > most {
			lines = append(lines, fmt.Sprintf("and %d more %s", len(all)-most, kind))
		}
	}
	return errors.New(strings.Join(lines, "\n\t"))
}

// verdict says whether what has been read is exactly what the module needs. Any of
// the loaders in all, which includes l, may have a variable that l lacks.
func (l *loader) verdict(all []*loader) error {
	m := l.module
	if err := checkScopes(l.only, m.varNames); err != nil {
		return err
	}
	anywhere := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(m.varNames), maps.Keys(l.seen)))))
	if err := checkScopes(l.except, anywhere); err != nil {
		return err
	}
	for _, i := range m.covered(l.selection) {
		v := m.vars[i]
		has := func(other *loader) bool { return other.seen[v.Name] && other.covers(v.Name, v.Optimizer) }
		if !slices.ContainsFunc(all, has) && !inAny(v.Name, l.missing) {
			detail := host.TypeString(v.DType, v.Shape)
			if v.Optimizer {
				detail += optimizerHint
			}
			l.mismatch("missing", v.Name, detail)
		}
	}
	if len(l.mismatches) == 0 {
		l.requireWhole()
	}
	if len(l.mismatches) > 0 {
		return l.mismatchError()
	}
	return nil
}
