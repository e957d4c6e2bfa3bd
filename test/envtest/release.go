package envtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	crenvtest "sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

const downloadKubernetes = "1.34.1"

// releaseIndex lists envtest's archives by version, then by file name.
type releaseIndex struct {
	Releases map[string]map[string]struct {
		Hash     string `json:"hash"`
		SelfLink string `json:"selfLink"`
	} `json:"releases"`
}

func archiveName() string {
	return fmt.Sprintf("envtest-v%s-%s-%s.tar.gz", downloadKubernetes, runtime.GOOS, runtime.GOARCH)
}

// installFromRelease fetches the archive that controller-runtime would. Its own
// downloader cannot be cancelled, or called without starting the servers.
func installFromRelease(ctx context.Context, _ *guard, prefix string) error {
	var body bytes.Buffer
	if err := get(ctx, http.DefaultClient, crenvtest.DefaultBinaryAssetsIndexURL, &body); err != nil {
		return err
	}
	var index releaseIndex
	if err := yaml.Unmarshal(body.Bytes(), &index); err != nil {
		return fmt.Errorf("reading the index of releases: %w", err)
	}
	archive, ok := index.Releases["v"+downloadKubernetes][archiveName()]
	if !ok {
		return fmt.Errorf("the index of releases has no %s", archiveName())
	}

	body.Reset()
	if err := get(ctx, http.DefaultClient, archive.SelfLink, &body); err != nil {
		return err
	}
	if sum := sha512.Sum512(body.Bytes()); hex.EncodeToString(sum[:]) != archive.Hash {
		return fmt.Errorf("%s does not match its checksum", archiveName())
	}
	if err := unpack(&body, filepath.Join(prefix, "bin")); err != nil {
		return fmt.Errorf("unpacking %s: %w", archiveName(), err)
	}
	return nil
}

func unpack(archive io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		name := path.Base(header.Name)
		if header.Typeflag != tar.TypeReg || !slices.Contains(essential, name) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, files)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
}
