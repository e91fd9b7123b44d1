package console

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"path"
	"strings"
	"sync"
)

var (
	//go:embed static
	assets embed.FS
	//go:embed templates
	templateFiles embed.FS
)

// pages has each page's template, parsed with the frame and the shared parts.
var pages = sync.OnceValue(func() map[string]*template.Template {
	parsed := map[string]*template.Template{}
	files, _ := fs.Glob(templateFiles, "templates/pages/*.html") // the pattern is valid
	for _, file := range files {
		parsed[strings.TrimSuffix(path.Base(file), ".html")] =
			template.Must(template.New("frame.html").Funcs(helpers).ParseFS(templateFiles, "templates/*.html", file))
	}
	return parsed
})

// view is what a template gets: the visit, and in Data what is particular to the page or part.
type view struct {
	*visit
	Page, Title string
	Data        any
}

// With is the view that a shared part gets.
func (v *visit) With(data any) view { return view{visit: v, Data: data} }

func (v *visit) render(status int, page, title string, data any) error {
	var html bytes.Buffer
	if err := pages()[page].Execute(&html, view{visit: v, Page: page, Title: title, Data: data}); err != nil {
		return err
	}
	v.response.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.response.WriteHeader(status)
	_, _ = html.WriteTo(v.response) // fails only when the visitor has gone
	return nil
}

// An address names its message by a code, so that no link can put words on the page.
var doneMessages = map[string]message{
	"replayed": {"good", "Replayed. This is the new delivery."},
	"changed":  {"warn", "Nothing was done: the delivery has changed since that page was shown. This is how it is now."},
	"recalled": {"good", "Recalled. It is never sent again."},
	"erased":   {"good", "Erased."},
	"saved":    {"good", "Saved."},
	"deleted":  {"good", "The endpoint is deleted, and its unfinished deliveries are cancelled."},
	"merged":   {"warn", "Saved. Somebody else has made changes since you opened the form, and those are kept too."},
	"removed":  {"good", "Deleted."},
	"revoked":  {"good", "Revoked. It stops working within a second."},
	"tested":   {"good", "This is the test event's delivery."},
}

type message struct{ Tone, Text string }

// Done is the message of the action that led here.
func (v *visit) Done() message { return doneMessages[v.request.URL.Query().Get("done")] }
