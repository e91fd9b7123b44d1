package cli

import (
	"fmt"
	"io"

	"github.com/recapito-dev/recapito/wire"
)

// upload is the server's record of a file. Every run of that file has the same one, and so the same idempotency keys.
type upload struct {
	session *Session
	wire.Upload
	// resumedAt is how far earlier runs got.
	resumedAt position
}

// findUpload takes a file for an earlier one if it begins with all that was sent of that one, and either has
// its name or completes a run that stopped. Any other file is new, however alike it begins.
func findUpload(s *Session, name string, content io.Reader, salt string) (*upload, error) {
	u := &upload{session: s, Upload: wire.Upload{UploadProgress: wire.UploadProgress{Name: name}}}
	var earlier map[string]string
	var last digest
	for l, err := range lines(content, salt) {
		if err != nil {
			break // sending stops there too, and reports it
		}
		if earlier == nil {
			u.FirstLine = l.digest.String()
			if earlier, err = u.candidates(); err != nil {
				return nil, fmt.Errorf("look for earlier runs of this file: %w", err)
			}
		}
		if id, found := earlier[l.digest.String()]; found {
			u.ID, u.resumedAt = id, l.position
		}
		last = l.digest
	}
	if u.ID == "" {
		u.ID = last.then([]byte(name)).String() // not random, so that two runs that start together are one
	}
	return u, nil
}

// candidates returns the ids of the uploads that this file may continue, by their digests.
func (u *upload) candidates() (map[string]string, error) {
	ids := map[string]string{}
	for other, err := range u.session.api.Uploads(u.session.ctx, u.FirstLine) {
		if err != nil {
			return nil, err
		}
		if _, taken := ids[other.Digest]; other.Name == u.Name || !other.Finished && !taken {
			ids[other.Digest] = other.ID
		}
	}
	return ids, nil
}

// key gives equal lines of one file different keys.
func (u *upload) key(l line) string { return "file_" + l.digest.then([]byte(u.ID)).String() }

// note stores that the lines up to a position may have been sent. It never goes back behind an earlier run.
func (u *upload) note(reached position, finished bool) error {
	if reached.number <= u.resumedAt.number && !finished {
		if reached = u.resumedAt; u.Digest == "" {
			return nil // this run has stored nothing, so the record stands
		}
	}
	u.Digest, u.Finished = reached.digest.String(), finished
	if _, err := u.session.api.PutUpload(u.session.ctx, u.ID, u.UploadProgress); err != nil {
		return fmt.Errorf("note how far the file is sent: %w", err)
	}
	return nil
}
