package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/recapito-dev/recapito/wire"
)

// upload is the server's record of one version of a file. The versions of a file share a series, and so their idempotency keys.
type upload struct {
	session *Session
	wire.Upload
	// resumedAt is how far an earlier run got.
	resumedAt position
}

func hashOf(text string) string { return digest{}.then([]byte(text)).String() }

// findUpload reads the whole file, to tell whether it is one that was sent before.
func findUpload(s *Session, path string, content io.Reader, salt string) (u *upload, err error) {
	u = &upload{session: s}
	if u.Name = hashOf(filepath.Base(path)); path != "-" {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
	}
	u.Path = hashOf(path)
	var earlier earlierUploads
	var last position
	var lastLine []byte
	var prefixes []position
	for l, err := range lines(content, salt) {
		if err != nil {
			break // sending stops there too, and reports it
		}
		if l.count == 1 {
			u.FirstLine = l.digest.String()
			if earlier, err = listUploads(s, u.FirstLine); err != nil {
				return nil, fmt.Errorf("look for earlier runs of this file: %w", err)
			}
		}
		if last, lastLine = l.position, append(lastLine[:0], l.text...); earlier.byDigest[l.digest.String()] != nil {
			prefixes = append(prefixes, l.position)
		}
	}
	// Neither is random, so that two runs that start together are one.
	u.ID, u.LastLine = last.digest.then([]byte(u.Name)).String(), hashOf(string(lastLine))
	u.Series = u.ID
	for _, prefix := range slices.Backward(prefixes) {
		for _, other := range earlier.byDigest[prefix.digest.String()] {
			if u.continues(other, earlier.series[other.Series], prefix == last) {
				u.Series, u.resumedAt = other.Series, prefix
				return u, nil
			}
		}
	}
	return u, nil
}

// continues reports whether the file is a version of another that it begins with. Whole says that it has no more
// lines. Any other file is new, however alike it begins.
func (u *upload) continues(other wire.Upload, versions []wire.Upload, whole bool) bool {
	latest, sameName, samePath := true, false, false
	for _, version := range versions {
		latest = latest && version.Lines <= other.Lines
		sameName, samePath = sameName || version.Name == u.Name, samePath || version.Path == u.Path
	}
	mendedCopy := other.LastLine == u.LastLine
	return whole && sameName || latest && (samePath || mendedCopy)
}

type earlierUploads struct{ byDigest, series map[string][]wire.Upload }

func listUploads(s *Session, firstLine string) (earlierUploads, error) {
	earlier := earlierUploads{map[string][]wire.Upload{}, map[string][]wire.Upload{}}
	for other, err := range s.api.Uploads(s.ctx, firstLine) {
		if err != nil {
			return earlier, err
		}
		earlier.byDigest[other.Digest] = append(earlier.byDigest[other.Digest], other)
		earlier.series[other.Series] = append(earlier.series[other.Series], other)
	}
	return earlier, nil
}

// key gives equal lines of one file different keys.
func (u *upload) key(l line) string { return "file_" + l.digest.then([]byte(u.Series)).String() }

// note stores that the lines up to a position may have been sent. It never goes back behind an earlier run.
func (u *upload) note(reached position, finished bool) error {
	if reached.count <= u.resumedAt.count && !finished {
		if reached = u.resumedAt; u.Digest == "" {
			return nil // this run has stored nothing, so the earlier record stands
		}
	}
	if u.Digest, u.Lines = reached.digest.String(), reached.count; finished {
		u.LastLine = ""
	}
	if _, err := u.session.api.PutUpload(u.session.ctx, u.ID, u.UploadProgress); err != nil {
		return fmt.Errorf("note how far the file is sent: %w", err)
	}
	return nil
}
