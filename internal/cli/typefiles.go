package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// readEventTypes checks every file as the server would, so that one bad file leaves the catalogue as it was.
func readEventTypes(folder string) (types []wire.EventType, err error) {
	if !isFolder(folder) {
		return nil, fmt.Errorf("%s is not a folder; give the one that has the types' files", folder)
	}
	var faults []error
	files := map[string]string{}
	// The slash has a folder that is a link followed.
	err = filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch extension := strings.ToLower(filepath.Ext(path)); {
		case strings.HasPrefix(entry.Name(), ".") && filepath.Clean(path) != filepath.Clean(folder):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
		case isFolder(path): // a link, whose types --prune would delete
			faults = append(faults, fmt.Errorf("%s: a link to a folder is not followed; link each file, or move it out", path))
		case extension == ".yaml" || extension == ".yml" || strings.Contains(strings.ToLower(entry.Name()), ".json.txt"): // --prune would delete its type
			faults = append(faults, fmt.Errorf("%s: only files of JSON named NAME.json are read; convert it, or move it out", path))
		case extension == ".json":
			t, err := readEventType(path)
			if other, twice := files[strings.ToLower(t.Name)]; twice && err == nil {
				err = fmt.Errorf("%s has this type too; keep one", other)
			}
			if types, files[strings.ToLower(t.Name)] = append(types, t), path; err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", path, err))
			}
		}
		return nil
	})
	if err == nil && len(types)+len(faults) == 0 {
		err = fmt.Errorf("%s has no file NAME.json", folder)
	}
	return types, errors.Join(append(faults, err)...)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// readEventType takes the type's name from the file's, unless the file has a name in it.
func readEventType(path string) (t wire.EventType, err error) {
	text, err := readArgument("@" + path)
	if err == nil && (gjson.GetBytes(text, "$schema").Exists() || gjson.GetBytes(text, "properties").Exists()) {
		err = errors.New(`is a bare schema; put it under "schema", beside a "description"`)
	} else if err == nil {
		err = webhook.Decode(text, &t)
	}
	if err != nil {
		return t, err
	}
	fileName := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	in := t.Input()
	// The client sends them without their spacing, and the limits are on what is sent.
	in.Schema, in.Example = []byte(compact(in.Schema)), []byte(compact(in.Example))
	checked, err := webhook.NewEventType(cmp.Or(t.Name, fileName), in, time.Time{})
	return checked.EventType, err
}
