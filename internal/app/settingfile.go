package app

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSettingBytes = 16 << 10

// ReadSettingFile sets value from the file at path, which the variable's _FILE twin gave. Without a path it does nothing.
func ReadSettingFile(variable, path string, value *string) error {
	if path == "" {
		return nil
	}
	if *value != "" {
		return fmt.Errorf("%s and %[1]s_FILE are both set; keep one", variable)
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%s_FILE: %w", variable, err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSettingBytes))
	if err != nil {
		return fmt.Errorf("%s_FILE: %w", variable, err)
	}
	// An empty file must not count as unset, which would mean SQLite, or a new key.
	if *value = strings.TrimSpace(string(content)); *value == "" || len(content) == maxSettingBytes || strings.ContainsAny(*value, "\r\n") {
		return fmt.Errorf("%s_FILE: %s must hold the value, on one line, and nothing else", variable, path)
	}
	return nil
}
