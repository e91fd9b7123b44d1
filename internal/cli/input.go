package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/recapito-dev/recapito/wire"
)

// open opens a file, or standard input for "-".
func open(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}

func asText(source io.Reader) io.Reader {
	return transform.NewReader(source, unicode.BOMOverride(transform.Nop))
}

// readArgument returns an argument's text, or for @path that file's.
func readArgument(argument string) ([]byte, error) {
	path, isFile := strings.CutPrefix(argument, "@")
	if !isFile {
		return []byte(argument), nil
	}
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(asText(file))
}

// readData is readArgument for an event's data.
func readData(argument string) ([]byte, error) {
	data, err := readArgument(argument)
	if err == nil && !json.Valid(data) {
		err = errors.New(`the data is not valid JSON; put it in single quotes, like '{"total": 120}', or in a file and give @path`)
	}
	return bytes.TrimSpace(data), err
}

// UsageError is a command line that is wrong in a way that its parser cannot see.
type UsageError string

func (e UsageError) Error() string { return string(e) }

// Span is a flag that takes a duration, which may be in days.
type Span time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Span) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(string(text))
	if days, inDays := strings.CutSuffix(string(text), "d"); inDays {
		length, err = time.ParseDuration(days + "h")
		length *= 24
	}
	if *s = Span(length); err != nil {
		return fmt.Errorf("%q is not a duration such as 90m, 48h or 7d", text)
	}
	return nil
}

func (s Span) seconds() *int { return new(int(time.Duration(s).Seconds())) }

// Moment is a flag that takes a time, or how long ago.
type Moment wire.Time

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Moment) UnmarshalText(text []byte) error {
	if ago := new(Span); ago.UnmarshalText(text) == nil {
		*m = Moment(time.Now().Add(-time.Duration(*ago)))
		return nil
	}
	if err := (*wire.Time)(m).UnmarshalText(text); err != nil {
		return fmt.Errorf("%w, or say how long ago, like 90m or 7d", err)
	}
	return nil
}
