package console

import (
	"cmp"
	"embed"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// A slower answer to an example reaches the page as a live update.
const answerPatience, answerPause = 3 * time.Second, 25 * time.Millisecond

//go:embed snippets
var snippetFiles embed.FS

var snippets = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(snippetFiles, "snippets/*")) })

// setupPage takes a receiver's author from a new endpoint to a first verified webhook.
type setupPage struct {
	wire.Endpoint
	NewSecret string
	Snippets  []snippet
	Example   *form
	Sent      *wire.Delivery
}

type snippet struct{ Language, File, Code string }

// signature is what a snippet needs to know of an endpoint.
type signature struct {
	Profile string
	// Prefix starts the headers' names under Standard Webhooks' rules. It is empty under the others.
	Prefix  string
	Ed25519 bool
}

func snippetsFor(e wire.Endpoint) ([]snippet, error) {
	signed := signature{e.Profile, map[string]string{"standard": "webhook", "svix": "svix"}[e.Profile], e.PublicKey != nil}
	all := []snippet{{Language: "Node.js", File: "receiver.mjs"}, {Language: "Python", File: "receiver.py"}, {Language: "Go", File: "receiver.go"}}
	for i := range all {
		var code strings.Builder
		if err := snippets().ExecuteTemplate(&code, all[i].File+".tmpl", signed); err != nil {
			return nil, err
		}
		all[i].Code = code.String()
	}
	return all, nil
}

// SentID is empty before an example is sent.
func (p setupPage) SentID() string { return webhook.ValueOr(p.Sent, wire.Delivery{}).ID }

func (c *console) setup(v *visit) error {
	var page setupPage
	if id := v.Field("sent"); id != "" {
		sent, err := c.service.Delivery(v.ctx(), v.Tenant, id)
		if page.Sent = &sent; err != nil {
			return err
		}
	}
	return c.showSetup(v, v.id(), page, nil)
}

func (c *console) showSetup(v *visit, id string, page setupPage, fault error) (err error) {
	if page.Endpoint, err = c.service.EndpointAtAGlance(v.ctx(), v.Tenant, id); err != nil {
		return err
	}
	catalogue, catalogueErr := c.service.Catalogue(v.ctx())
	var examples []string
	for _, t := range catalogue.Matching(page.Events) {
		if t.Example != nil {
			examples = append(examples, t.Name)
		}
	}
	page.Warnings = catalogue.Warnings(page.Events)
	page.Example = newForm(&field{Name: "type", Label: "Type", Kind: choiceKind, Choices: choices(append(examples, webhook.TypeTest)...)})
	page.Example.read(v.request.PostForm)
	status, markErr := page.Example.mark(v, fault)
	page.Snippets, err = snippetsFor(page.Endpoint)
	if err := cmp.Or(catalogueErr, markErr, err); err != nil {
		return err
	}
	return v.render(status, "setup", "Set up the receiver", page)
}

// sendExample's form carries the new secret back, since the server shows one only once.
func (c *console) sendExample(v *visit) error {
	page := setupPage{NewSecret: v.request.PostForm.Get("newSecret")}
	accepted, err := c.service.TestEndpoint(v.ctx(), v.Tenant, v.id(), wire.Test{Type: v.Field("type")})
	for deadline := time.Now().Add(answerPatience); err == nil; {
		var sent wire.Delivery
		sent, err = c.service.Delivery(v.ctx(), v.Tenant, accepted.Deliveries[0].ID)
		page.Sent = &sent
		if sent.Status != wire.Pending || sent.WaitingFor != nil || time.Now().After(deadline) || !loop.Sleep(v.ctx(), answerPause) {
			break
		}
	}
	return c.showSetup(v, v.id(), page, err)
}
