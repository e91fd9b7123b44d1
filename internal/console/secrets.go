package console

import (
	"errors"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

type secretsPage struct {
	wire.Page[wire.Secret]
	Form *form
}

func secretForm() *form {
	return newForm(&field{Name: "name", Label: "Name", Kind: textKind, Placeholder: "PARTNER_TOKEN", Help: "A secret that has this name is replaced."},
		&field{Name: "value", Label: "Value", Kind: passwordKind, Concealed: true, Help: "Once it is set, it is never shown."})
}

func (c *console) secrets(v *visit) error { return c.showSecrets(v, secretForm(), nil) }

func (c *console) showSecrets(v *visit, f *form, fault error) error {
	status, err := f.mark(v, fault)
	if err != nil {
		return err
	}
	secrets, err := c.service.Secrets(v.ctx(), v.Tenant, v.pageQuery())
	if err != nil {
		return err
	}
	return v.render(status, "secrets", "Secrets", secretsPage{secrets, f})
}

func (c *console) putSecret(v *visit) error {
	f := secretForm()
	f.read(v.request.PostForm)
	name, value := f.field("name").Value, f.field("value")
	err := errors.Join(value.checkText(value.Value), webhook.CheckNamedSecret(name, value.Value))
	if err == nil {
		_, err = c.service.PutSecret(v.ctx(), v.Tenant, name, wire.SecretValue{Value: value.Value})
	}
	if err != nil {
		return c.showSecrets(v, f, err)
	}
	return v.redirect(v.Link("/secrets", "done", "saved"))
}

func (c *console) deleteSecret(v *visit) error {
	name := v.Field("name")
	if err := webhook.CheckText("name", name, 255); err != nil {
		return err
	}
	return v.redirectUnless(unlessGone(c.service.DeleteSecret(v.ctx(), v.Tenant, name)), v.Link("/secrets", "done", "removed"))
}
