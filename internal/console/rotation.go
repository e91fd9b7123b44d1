package console

import (
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func rotationForm() *form {
	return newForm(
		&field{Name: "secret", Label: "New secret", Kind: textKind, Placeholder: "Generated"},
		&field{Name: "overlapSeconds", Label: "Overlap", Kind: choiceKind, Choices: []choice{{"86400", "A day"}, {"604800", "A week"}, {"3600", "An hour"}, {"0", "None"}}},
		&field{Name: "dropPrevious", Label: "Stop the previous secret now", Kind: flagKind})
}

// checkOverlap lets a previous secret be stopped only by someone who has agreed to that, on a page that showed this very overlap.
func (c *console) checkOverlap(v *visit, agreed bool) error {
	endpoint, err := c.service.EndpointAtAGlance(v.ctx(), v.Tenant, v.id())
	switch until := endpoint.PreviousSecretExpiresAt; {
	case err != nil, until.IsZero():
		return err
	case !agreed:
		return webhook.Conflict("dropPrevious", "The secret from before the last rotation still signs, and another rotation stops it. Tick this once the receiver no longer needs it")
	case v.Field("overlapUntil") != until.String():
		return webhook.Conflict("", "somebody has rotated the secret since this page was shown, so the previous one is now another, which the receiver may need")
	}
	return nil
}

func (c *console) rotateSecret(v *visit) error {
	var rotated wire.RotatedSecret
	err := c.checkOverlap(v, v.Field("dropPrevious") != "")
	if err == nil {
		rotated, err = c.service.RotateSecret(v.ctx(), v.Caller, v.Tenant, v.id(), wire.Rotation{Secret: v.Field("secret"), OverlapSeconds: v.number("overlapSeconds")})
	}
	switch {
	case err != nil:
		return c.refuseRotation(v, err)
	case rotated.PublicKey != "":
		return v.backToEndpoint(nil)
	}
	return c.showEndpoint(v, endpointPage{NewSecret: rotated.Secret}, nil)
}

func (c *console) refuseRotation(v *visit, fault error) error {
	f := rotationForm()
	f.read(v.request.PostForm)
	f.field("dropPrevious").Value = "" // it may have meant another secret
	return c.showEndpoint(v, endpointPage{Rotation: f}, fault)
}

func (c *console) endOverlap(v *visit) error {
	if err := c.checkOverlap(v, true); err != nil {
		return c.refuseRotation(v, err)
	}
	return v.backToEndpoint(c.service.EndOverlap(v.ctx(), v.Caller, v.Tenant, v.id()))
}
