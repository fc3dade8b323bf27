// Modzip makes a copy of gradc's tree into a release, and puts that in a folder that GOPROXY can name.
//
//	go run ./internal/cmd/modzip TREE VERSION PROXY
//
// It fails if the tree is no valid module, if the zip would lack a file of gradc's, or if it is too large.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// maxSize is far below the go command's own limit, since every user downloads the zip.
const maxSize = 5 << 20

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: modzip TREE VERSION PROXY")
	}
	if err := publish(os.Args[1], module.Version{Path: "github.com/gradc/gradc", Version: os.Args[2]}, os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func publish(tree string, m module.Version, proxy string) error {
	files, err := zip.CheckDir(tree)
	if err != nil {
		return err
	}
	for _, omitted := range files.Omitted {
		if omitted.Path != filepath.Join(tree, "bench", "gopeers") { // a module of its own
			return fmt.Errorf("the zip would lack %w", omitted)
		}
	}
	var archive bytes.Buffer
	if err := zip.CreateFromDir(&archive, m, tree); err != nil {
		return err
	}
	if archive.Len() > maxSize {
		return fmt.Errorf("the zip has %d bytes, past the limit of %d", archive.Len(), maxSize)
	}
	fmt.Printf("%v: %d files in %d bytes\n", m, len(files.Valid), archive.Len())

	goMod, err := os.ReadFile(filepath.Join(tree, "go.mod"))
	if err != nil {
		return err
	}
	stem := filepath.Join(proxy, m.Path, "@v", m.Version)
	return errors.Join(
		os.MkdirAll(filepath.Dir(stem), 0o777),
		os.WriteFile(stem+".info", fmt.Appendf(nil, `{"Version": %q}`, m.Version), 0o666),
		os.WriteFile(stem+".mod", goMod, 0o666),
		os.WriteFile(stem+".zip", archive.Bytes(), 0o666),
	)
}
