package hub

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

const small = "sub/a b#.txt"

func open(t *testing.T, name string, opts ...Option) fs.FS {
	t.Helper()
	files, err := Open(t.Context(), name, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func wantFile(t *testing.T, files fs.FS, name, want string) {
	t.Helper()
	if got, err := fs.ReadFile(files, name); err != nil || string(got) != want {
		t.Errorf("%s: got %.20q, %v; want %.20q", name, got, err, want)
	}
}

func wantMissing(t *testing.T, files fs.FS, name string) {
	t.Helper()
	if _, err := files.Open(name); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s: got %v, want that it does not exist", name, err)
	}
}

// wantError also checks that no caller will take err for a file that the model lacks.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func (s *server) cached(name string) string {
	return filepath.Join(s.home, "hub", "models--owner--model", name)
}

// list returns the files below HF_HOME.
func (s *server) list() []string {
	var names []string
	fs.WalkDir(os.DirFS(s.home), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names
}

const configHash = "9e26dfeeb6e641a33dae4961196235bdb965b21b" // git hash-object

// wantOnlyConfig checks that no download has left anything among the blobs, but that of config.json.
func (s *server) wantOnlyConfig(t *testing.T) {
	t.Helper()
	blobs, _ := os.ReadDir(s.cached("blobs"))
	for _, blob := range blobs {
		if blob.Name() != configHash {
			t.Errorf("the cache has the blob %s", blob.Name())
		}
	}
}

// hasLinks reports whether this process can make symbolic links, which on Windows needs a privilege.
func hasLinks(t *testing.T) bool {
	link := filepath.Join(t.TempDir(), "link")
	os.Symlink("target", link)
	_, err := os.Readlink(link)
	return err == nil
}

func TestLayout(t *testing.T) {
	s := newServer(t)
	var progress strings.Builder
	files := open(t, model, ProgressTo(&progress))
	wantFile(t, files, large, string(weights))
	wantMissing(t, files, "sub/absent")

	want := []string{
		"hub/.locks/models--owner--model/" + configHash + ".lock",
		"hub/.locks/models--owner--model/" + weightsHash() + ".lock",
		"hub/models--owner--model/.no_exist/" + first + "/sub/absent",
		"hub/models--owner--model/blobs/" + configHash,
		"hub/models--owner--model/blobs/" + weightsHash(),
		"hub/models--owner--model/refs/main",
		"hub/models--owner--model/snapshots/" + first + "/config.json",
		"hub/models--owner--model/snapshots/" + first + "/" + large,
	}
	linked := hasLinks(t)
	if !linked { // the blobs have moved to the snapshot
		want = slices.DeleteFunc(want, func(name string) bool { return strings.Contains(name, "/blobs/") })
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, s.list()); diff != "" {
		t.Error(diff)
	}
	wantFile(t, os.DirFS(s.cached("")), "refs/main", first)
	if target, err := os.Readlink(s.cached("snapshots/" + first + "/config.json")); linked && target != filepath.Join("../../blobs", configHash) {
		t.Errorf("the snapshot links to %q, %v", target, err)
	}
	if want := "downloading owner/model/model.safetensors: 1.0 of 1.0 MB\n"; !strings.HasSuffix(progress.String(), want) {
		t.Errorf("the progress is %q", &progress)
	}

	s.take()
	files = open(t, model)
	wantFile(t, files, large, string(weights))
	wantMissing(t, files, "sub/absent")
	if requests := s.take(); len(requests) != 1 {
		t.Errorf("a cached model needs one request, for its commit, and made %v", requests)
	}
	wantFile(t, files, "empty", "")

	os.Remove(s.cached("blobs/" + weightsHash()))
	wantFile(t, files, large, string(weights))
}

func TestRevisions(t *testing.T) {
	s := newServer(t)
	old := open(t, model)
	s.moveMain(second)
	wantFile(t, old, small, "first")
	wantFile(t, old, large, string(weights))

	s.take()
	wantFile(t, open(t, model), small, "second")
	wantFile(t, open(t, model), large, string(weights))
	if spans := s.spans(); len(spans) > 0 && hasLinks(t) {
		t.Error("a file that both commits have was downloaded again")
	}
	wantFile(t, open(t, model+"@"+first), small, "first")
	wantFile(t, open(t, model+"@refs/pr/1"), small, "second")
	_, err := Open(t.Context(), model+"@v9")
	wantError(t, err, "no such branch")
}

func TestStatDownloadsNothing(t *testing.T) {
	s := newServer(t)
	info, err := fs.Stat(open(t, model), large)
	if err != nil || info.Size() != int64(len(weights)) || len(s.spans()) > 0 {
		t.Errorf("got %v, %v, or a download", info, err)
	}
}

func TestFolder(t *testing.T) {
	s := newServer(t)
	t.Chdir(t.TempDir())
	if err := writeFile(model+"/config.json", "mine"); err != nil {
		t.Fatal(err)
	}
	wantFile(t, open(t, model), "config.json", "mine")
	_, err := Open(t.Context(), model+"/config.json")
	wantError(t, err, "give the folder")
	if requests := s.take(); len(requests) > 0 {
		t.Errorf("a folder made requests: %v", requests)
	}
}

func TestPoorLine(t *testing.T) {
	s := newServer(t)
	s.store(func(w http.ResponseWriter, r *http.Request) {
		sendPart(w, r, func(start int) int { return start + 200_000 })
	})
	wantFile(t, open(t, model), large, string(weights))
	want := []string{"", "bytes=200000-", "bytes=400000-", "bytes=600000-", "bytes=800000-", "bytes=1000000-"}
	if diff := cmp.Diff(want, s.spans()); diff != "" {
		t.Error(diff)
	}
}

func TestCutDownloadResumes(t *testing.T) {
	s := newServer(t)
	s.store(func(w http.ResponseWriter, r *http.Request) { sendPart(w, r, func(int) int { return 1000 }) })
	_, err := open(t, model).Open(large)
	wantError(t, err, "cut after 1000 bytes, and will resume")
	for _, name := range s.list() {
		if strings.HasSuffix(name, large) || strings.HasSuffix(name, weightsHash()) {
			t.Errorf("the cache has half a file as %s", name)
		}
	}

	s.setFault(nil)
	s.take()
	wantFile(t, open(t, model), large, string(weights))
	if spans := s.spans(); !slices.Equal(spans, []string{"bytes=1000-"}) {
		t.Errorf("the second run asked for %q", spans)
	}
}

func TestLeftovers(t *testing.T) {
	for name, left := range map[string]string{
		"wrong start": "wrong",
		"too long":    string(weights) + "!",
		"complete":    string(weights),
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			writeFile(s.cached("blobs/"+weightsHash()+".incomplete"), left)
			wantFile(t, open(t, model), large, string(weights))
		})
	}
	t.Run("range ignored", func(t *testing.T) {
		s := newServer(t)
		writeFile(s.cached("blobs/"+weightsHash()+".incomplete"), string(weights[:9]))
		s.store(func(w http.ResponseWriter, r *http.Request) { w.Write(weights) })
		wantFile(t, open(t, model), large, string(weights))
		if spans := s.spans(); len(spans) != 1 {
			t.Errorf("the requests were for %q", spans)
		}
	})
}

func TestVerification(t *testing.T) {
	s := newServer(t)
	files := open(t, model)
	flipped := bytes.Clone(weights)
	flipped[5000] ^= 1
	for _, test := range []struct {
		file string
		sent []byte
		want string
	}{
		{large, flipped, "damaged: its hash is"},
		{large, append(flipped, 0), "damaged: it goes on"},
		{small, []byte("fir5t"), "damaged: its hash is"},
	} {
		s.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet {
				w.Write(test.sent)
			}
			return r.Method == http.MethodGet
		})
		_, err := files.Open(test.file)
		wantError(t, err, test.want)
		s.wantOnlyConfig(t)
	}
}

func TestStall(t *testing.T) {
	s := newServer(t)
	files := open(t, model)
	files.(*repository).client.stallTimeout = 20 * time.Millisecond
	s.store(func(w http.ResponseWriter, r *http.Request) {
		sendPart(w, r, func(int) int { return 1000 })
		<-r.Context().Done()
	})
	_, err := files.Open(large)
	wantError(t, err, "HF_HUB_DOWNLOAD_TIMEOUT")
}

func TestEndlessAnswer(t *testing.T) {
	s := newServer(t)
	files := open(t, model)
	defer func(limit int64) { maxUnsized = limit }(maxUnsized)
	maxUnsized = 3 << 20
	for size, want := range map[string]string{"": "goes on after 3 MiB, the limit", "5": "goes on after its 5 bytes"} {
		s.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("ETag", "endless")
			w.Header().Set("X-Linked-Size", size)
			for r.Method == http.MethodGet && r.Context().Err() == nil {
				w.Write(weights)
			}
			return true
		})
		_, err := files.Open(large)
		wantError(t, err, want)
		s.wantOnlyConfig(t)
	}
}

func TestHugeTextIsNotDownloaded(t *testing.T) {
	s := newServer(t)
	files := open(t, model)
	s.take()
	s.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("X-Repo-Commit", second)
		w.Header().Set("ETag", "huge")
		w.Header().Set("X-Linked-Size", "1000000000000")
		return true
	})
	_, err := modelfile.Read(files, "tokenizer.json")
	wantError(t, err, "128 MiB")
	_, err = Open(t.Context(), "owner/other")
	wantError(t, err, "128 MiB")
	if requests := s.take(); slices.ContainsFunc(requests, func(r request) bool { return r.method == http.MethodGet }) {
		t.Errorf("the requests were %v", requests)
	}
}

func TestCancel(t *testing.T) {
	s := newServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.store(func(w http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	files, err := Open(ctx, model)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := files.Open(large); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOneDownloadAmongMany(t *testing.T) {
	s := newServer(t)
	var group sync.WaitGroup
	for range 4 {
		files := open(t, model)
		group.Go(func() { wantFile(t, files, large, string(weights)) })
	}
	group.Wait()
	if spans := s.spans(); len(spans) != 1 {
		t.Errorf("the file was downloaded %d times", len(spans))
	}
}

func TestRefusals(t *testing.T) {
	s := newServer(t)
	_, err := Open(t.Context(), "owner/misspelt")
	wantError(t, err, "model owner/misspelt: there is no such folder, and no such model")
	for _, test := range []struct {
		status              int
		code, message, want string
	}{
		{401, "GatedRepo", "", "gated: ask for access at " + s.hub.URL + "/owner/model, and set HF_TOKEN"},
		{403, "GatedRepo", "", "gated"},
		{404, "RepoNotFound", "", "no such model"},
		{401, "", "Invalid credentials in Authorization header", "does not accept the token"},
		{403, "", "Access to this resource is disabled.", "resource is disabled"},
		{503, "", "", "503 Service Unavailable"},
		{200, "", "", "check that HF_ENDPOINT is a hub"},
	} {
		s.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("X-Error-Message", test.message)
			refuse(w, test.status, test.code)
			return true
		})
		_, err := Open(t.Context(), model)
		wantError(t, err, test.want)
	}
	if names := s.list(); len(names) > 0 {
		t.Errorf("refusals left %v", names)
	}
}

func TestOffline(t *testing.T) {
	for cause, disconnect := range map[string]func(*testing.T, *server){
		"HF_HUB_OFFLINE is set": func(t *testing.T, _ *server) { t.Setenv("HF_HUB_OFFLINE", "true") },
		"cannot be reached": func(_ *testing.T, s *server) {
			s.setFault(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newServer(t)
			files := open(t, model)
			wantFile(t, files, small, "first")
			wantMissing(t, files, "absent")
			disconnect(t, s)
			s.take()

			files = open(t, model)
			wantFile(t, files, small, "first")
			wantMissing(t, files, "absent")
			_, err := files.Open(large)
			wantError(t, err, cause)
			_, err = files.Open("unasked")
			wantError(t, err, "not in the cache")
			_, err = Open(t.Context(), "owner/other")
			wantError(t, err, cause)

			// Python's snapshot_download lists the commit.
			writeFile(s.cached("trees/"+first+".json"), `{"format_version": 1, "files": {"model.safetensors": {"size": 1}}}`)
			wantMissing(t, files, "unasked")
			_, err = files.Open(large)
			wantError(t, err, cause)

			if requests := s.take(); os.Getenv("HF_HUB_OFFLINE") != "" && len(requests) > 0 {
				t.Errorf("offline, it made the requests %v", requests)
			}
		})
	}
}

func TestBare404CountsOnlyOffline(t *testing.T) {
	s := newServer(t)
	files := open(t, model)
	s.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		http.NotFound(w, r)
		return true
	})
	wantMissing(t, files, small)
	t.Setenv("HF_HUB_OFFLINE", "1")
	wantMissing(t, open(t, model), small)
	s.setFault(nil)
	wantFile(t, files, small, "first")
}

func TestTokenStaysWithTheHub(t *testing.T) {
	s := newServer(t)
	writeFile(filepath.Join(s.home, "token"), "hf_saved\r\n")
	for _, test := range []struct{ variable, name, want string }{
		{"", model, "Bearer hf_saved"},
		{"hf_given", "renamed", "Bearer hf_given"},
	} {
		t.Setenv("HF_TOKEN", test.variable)
		wantFile(t, open(t, test.name), large, string(weights))
		requests := s.take()
		for _, r := range requests {
			if r.storage && r.token != "" || !r.storage && r.token != test.want {
				t.Errorf("wrong token in %+v", r)
			}
		}
		if !requests[len(requests)-1].storage {
			t.Error("no redirect was followed")
		}
	}
}

func TestNamesStayInTheCache(t *testing.T) {
	s := newServer(t)
	for _, name := range []string{"", "../absent", "a/b/c", "a--b", "a/..b", model + "@../../x", model + "@", s.hub.URL + "/a/b"} {
		_, err := Open(t.Context(), name)
		wantError(t, err, "neither a folder nor a name")
	}
	files := open(t, model)
	before := s.list()
	s.take()
	for _, name := range []string{"../x", "/x", "a/../../x", `..\x`, "a//b", "", "a\x00"} {
		if _, err := files.Open(name); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%q: got %v", name, err)
		}
	}
	if requests := s.take(); len(requests) > 0 {
		t.Errorf("invalid names made the requests %v", requests)
	}

	for _, header := range []string{"ETag", "X-Linked-Etag", "X-Repo-Commit"} {
		s.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("ETag", "abc")
			w.Header().Set("X-Repo-Commit", first)
			w.Header().Set(header, "../../../x")
			return true
		})
		_, err := Open(t.Context(), "owner/other")
		wantError(t, err, "check that HF_ENDPOINT is a hub")
	}
	if diff := cmp.Diff(before, s.list()); diff != "" {
		t.Error(diff)
	}
}

func TestCacheFolder(t *testing.T) {
	s := newServer(t)
	t.Setenv("HOME", s.home)
	t.Setenv("USERPROFILE", s.home)
	t.Setenv("HF_HOME", "")
	for _, test := range []struct{ key, value, want string }{ // each outranks those before it
		{"XDG_CACHE_HOME", "", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "$HOME/xdg", "xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "hf/hub"},
		{"HF_HUB_CACHE", "${HOME}/models", "models"},
	} {
		t.Setenv(test.key, test.value)
		got, err := readSettings()
		if err != nil || filepath.Clean(got.cache) != filepath.Join(s.home, test.want) {
			t.Errorf("with %s=%s, the cache is %s, %v", test.key, test.value, got.cache, err)
		}
	}
}
