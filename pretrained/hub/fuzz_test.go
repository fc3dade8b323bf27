package hub

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gradc/gradc/internal/testing/fuzztest"
)

// A script is a hub that gives its raw answers in turn, whatever is asked. It opens no
// socket, so a redirect that the fuzzer makes up leads nowhere.
type script struct {
	t       *testing.T
	answers [][]byte
}

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Authorization") != "" && !(req.URL.Scheme == "https" && strings.EqualFold(req.URL.Host, "hub.test")) {
		s.t.Errorf("the token is sent to %s", req.URL)
	}
	if len(s.answers) == 0 {
		return nil, errors.New("no more answers")
	}
	answer := s.answers[0]
	s.answers = s.answers[1:]
	return http.ReadResponse(bufio.NewReader(bytes.NewReader(answer)), req)
}

// FuzzOpen takes the hub's answers, one after another, and a cache that is there before them.
func FuzzOpen(f *testing.F) {
	const next = "\n====\n"
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte("0123456789")))
	var (
		commit   = "\nX-Repo-Commit: " + first
		config   = "HTTP/1.1 200 OK" + commit + "\nETag: W/\"9e26dfeeb6e641a33dae4961196235bdb965b21b\"\nContent-Length: 2\n\n{}"
		linked   = "HTTP/1.1 302 Found" + commit + "\nX-Linked-Etag: \"" + hash + "\"\nX-Linked-Size: 10\nLocation: https://storage.test/a\n\n"
		cut      = "HTTP/1.1 200 OK\nContent-Length: 10\n\n0123"
		rest     = "HTTP/1.1 206 Partial Content\nContent-Range: bytes 4-9/10\nContent-Length: 6\n\n456789"
		unsized  = "HTTP/1.1 200 OK" + commit + "\nETag: \"" + hash + "\"\nTransfer-Encoding: chunked\n\na\r\n0123456789\r\n0\r\n\r\n"
		renamed  = "HTTP/1.1 307 Temporary Redirect\nLocation: /new/name/resolve/main/config.json\n\n"
		missing  = "HTTP/1.1 404 Not Found" + commit + "\nX-Error-Code: EntryNotFound\n\n"
		busy     = "HTTP/1.1 503 Service Unavailable\nX-Error-Message: later\n\n"
		snapshot = "snapshots/" + first
	)
	seed := func(cache map[string]string, answers ...string) []byte {
		return append(fuzztest.Pack(cache), next+strings.Join(answers, next)...)
	}
	firstPause = 0
	transport := http.DefaultTransport
	f.Cleanup(func() { http.DefaultTransport = transport })

	fuzztest.Target{
		Seeds: [][]byte{
			seed(nil, config, config, linked, linked, cut, linked, rest),
			seed(nil, renamed, config, busy, config, unsized, unsized),
			seed(nil, missing, busy, missing),
			seed(map[string]string{"blobs/" + hash + ".incomplete": "012"}, missing, linked, rest, cut, rest),
			seed(map[string]string{
				"refs/main":                first,
				snapshot + "/config.json":  "{}",
				"trees/" + first + ".json": `{"format_version": 1, "files": {"config.json": {"size": 2}}}`,
			}, busy),
		},
		Edits: []fuzztest.Edit{
			fuzztest.Byte,
			fuzztest.Cut,
			fuzztest.Number,
			fuzztest.Swap(`HTTP/1.1 \d+`, "HTTP/1.1 401", "HTTP/1.1 416", "HTTP/1.1 429", "HTTP/1.1 204"),
			fuzztest.Swap(`\n[\w-]+: .*`, ""),
			fuzztest.Swap(`: .*`, ": ../../../../x", ": .", ": ", ": //hub.test:1/a", ": http://hub.test/a"),
		},
		Variants: 100,
		Check: func(t *testing.T, data []byte) {
			parts := bytes.Split(data, []byte(next))
			http.DefaultTransport = &script{t, parts[1:]}
			home := t.TempDir()
			s := settings{
				cache:           filepath.Join(home, "a", "b", "cache"),
				endpoint:        &url.URL{Scheme: "https", Host: "hub.test"},
				token:           "secret",
				describeTimeout: time.Minute,
				stallTimeout:    time.Minute,
			}
			c := newCache(s.cache, model)
			planted := fuzztest.Unpack(parts[0])
			for name, file := range planted {
				if isLocal(name) {
					writeFile(c.path(name), strings.TrimSuffix(string(file.Data), "\n")) // the cache may be in any state
				}
			}
			fetch := func(offline bool) ([]byte, error) {
				r := &repository{ctx: t.Context(), revision: "main", cache: c, client: newClient(s, model)}
				if err := r.connect(offline); err != nil {
					return nil, err
				}
				return fs.ReadFile(r, large)
			}

			var got []byte
			var err error
			fuzztest.Frugal(t, len(data), func() { got, err = fetch(false) })
			if err == nil && len(planted) == 0 {
				if again, err := fetch(true); err != nil || !bytes.Equal(again, got) {
					t.Errorf("the file is %q, and then offline %q, %v", got, again, err)
				}
			}
			if blob, err := os.ReadFile(c.path("blobs", hash)); err == nil && planted["blobs/"+hash] == nil && string(blob) != "0123456789" {
				t.Errorf("the cache has %q under the hash of another file", blob)
			}
			filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() && !strings.HasPrefix(path, c.dir) && !strings.HasPrefix(path, c.locks) {
					t.Errorf("%s is outside the model's part of the cache", path)
				}
				return nil
			})
		},
	}.Run(f)
}
