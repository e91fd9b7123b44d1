package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/tidwall/gjson"
)

// exampleText is an example of the OpenAPI file as a person would write it: a string as it is, and other JSON indented.
func exampleText(example any) string {
	raw, _ := example.(json.RawMessage)
	value := gjson.ParseBytes(raw)
	if value.IsObject() {
		return strings.TrimSpace(value.Get("@pretty").Raw)
	}
	return value.String()
}

// curlCommand makes a call with the examples of its parameters.
func curlCommand(op *huma.Operation, server, body string) string {
	target, query, lines := server+op.Path, url.Values{}, []string{""}
	if len(op.Security) > 0 {
		lines = append(lines, `-H "Authorization: Bearer $RECAPITO_KEY"`)
	}
	for _, p := range op.Parameters {
		switch value := exampleText(p.Example); {
		case value == "":
		case p.In == "path":
			target = strings.Replace(target, "{"+p.Name+"}", url.PathEscape(value), 1)
		case p.In == "query":
			query.Set(p.Name, value)
		default:
			lines = append(lines, "-H "+shellQuoted(p.Name+": "+value))
		}
	}
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	if body != "" {
		lines = append(lines, "-H 'Content-Type: application/json'", "-d "+shellQuoted(strings.ReplaceAll(body, "\n", "\n  ")))
	}
	if lines[0] = "curl " + shellQuoted(target); op.Method != http.MethodGet {
		lines[0] = fmt.Sprintf("curl -X %s %s", op.Method, shellQuoted(target))
	}
	return strings.Join(lines, " \\\n  ")
}
