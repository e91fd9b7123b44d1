// Command generate writes the SDKs' types and methods from the OpenAPI file. Run it from the repository's root.
package main

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"text/template"

	"github.com/recapito-dev/recapito/api"
)

//go:embed *.tmpl
var templateFiles embed.FS

// outputs has each generated file by the name of its template.
var outputs = map[string]string{
	"types.ts.tmpl":      "sdk/typescript/src/types.ts",
	"operations.ts.tmpl": "sdk/typescript/src/operations.ts",
	"types.py.tmpl":      "sdk/python/src/recapito/types.py",
	"operations.py.tmpl": "sdk/python/src/recapito/_operations.py",
}

func main() {
	check := flag.Bool("check", false, "change nothing, and fail if a file is out of date")
	printFile := flag.Bool("openapi", false, "only print the OpenAPI file")
	flag.Parse()
	log.SetFlags(0)
	file, err := json.MarshalIndent(api.OpenAPI(), "", "  ")
	if err != nil {
		log.Fatalf("encode the OpenAPI file: %v", err)
	}
	if *printFile {
		fmt.Printf("%s\n", file)
	} else if err := generate(file, *check); err != nil {
		log.Fatal(err)
	}
}

func generate(file []byte, check bool) error {
	model, err := readModel(file)
	if err != nil {
		return fmt.Errorf("read the OpenAPI file: %w", err)
	}
	templates, err := template.New("").Funcs(helpers).ParseFS(templateFiles, "*.tmpl")
	if err != nil {
		return err
	}
	var faults []error
	for name, path := range outputs {
		var code bytes.Buffer
		if err := templates.ExecuteTemplate(&code, name, model); err != nil {
			return err
		}
		if !check {
			faults = append(faults, os.WriteFile(filepath.FromSlash(path), code.Bytes(), 0o644)) //nolint:gosec // it is source code
		} else if current, _ := os.ReadFile(path); !bytes.Equal(current, code.Bytes()) {
			faults = append(faults, fmt.Errorf("%s is out of date; run make generate", path))
		}
	}
	return errors.Join(faults...)
}
