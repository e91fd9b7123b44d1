package cli

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/recapito-dev/recapito/internal/webhook"
)

const maxLineBytes = 2 * webhook.MaxDataBytes

// digest is the hash of a file's lines up to some point. Blank lines, line endings and the encoding do not count.
type digest [sha256.Size]byte

func (d digest) then(text []byte) digest { return sha256.Sum256(append(d[:], text...)) }

func (d digest) String() string { return hex.EncodeToString(d[:16]) }

// position is a place just after a line.
type position struct {
	number int
	count  int // of the lines that are not blank
	digest digest
}

type line struct {
	position
	text []byte // valid until the next line is read
}

// lines yields the lines of a JSON Lines file that are not blank. Salt begins their digests.
func lines(source io.Reader, salt string) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		scanner := bufio.NewScanner(asText(source))
		scanner.Buffer(nil, maxLineBytes)
		l := line{number: 1, digest: sha256.Sum256([]byte(salt))}
		for ; scanner.Scan(); l.number++ {
			if l.text = bytes.TrimSpace(scanner.Bytes()); len(l.text) == 0 {
				continue
			}
			l.count, l.digest = l.count+1, l.digest.then(l.text)
			if !yield(l, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(line{}, fmt.Errorf("line %d: is longer than 2 MiB; put one event on each line, with at most 1 MiB of data", l.number))
		} else if err != nil {
			yield(line{}, err)
		}
	}
}

// openToReread returns the content that a file has now, in a form that can be read twice. A pipe is copied to a temporary file.
func openToReread(path string) (content *io.SectionReader, closeAll func(), err error) {
	file, err := open(path)
	if err != nil {
		return nil, nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && path != "-" {
		return io.NewSectionReader(file, 0, info.Size()), func() { _ = file.Close() }, nil
	}
	defer file.Close()
	copied, err := os.CreateTemp("", "recapito-")
	if err != nil {
		return nil, nil, fmt.Errorf("keep a copy of the input: %w", err)
	}
	_ = os.Remove(copied.Name()) // where an open file can be removed, not even a kill leaves it behind
	closeAll = func() { _, _ = copied.Close(), os.Remove(copied.Name()) }
	size, err := io.Copy(copied, file)
	if err != nil {
		closeAll()
		return nil, nil, fmt.Errorf("read %s: %w", path, err)
	}
	return io.NewSectionReader(copied, 0, size), closeAll, nil
}
