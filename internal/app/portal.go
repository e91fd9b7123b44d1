package app

import (
	"errors"
	"fmt"
	"mime"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/recapito-dev/recapito/internal/console"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const maxLogoBytes = 1 << 20

var (
	// Both go into headers and style sheets as they are.
	originPattern = regexp.MustCompile(`^https?://[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?$`)
	colorPattern  = regexp.MustCompile(`^#?([[:xdigit:]]{3}){1,2}$`)
)

// portal reads the portal's settings, and returns every fault that it finds.
func (c *Config) portal(role Role) (console.Portal, error) {
	if !role.API {
		return console.Portal{}, nil
	}
	portal := console.Portal{Name: strings.TrimSpace(c.PortalName)}
	faults := []error{webhook.CheckText("RECAPITO_PORTAL_NAME", portal.Name, 100)}
	if public, err := url.Parse(c.PublicURL); err == nil && public.Host != "" {
		portal.PublicOrigin = public.Scheme + "://" + strings.ToLower(public.Host)
	}
	for origin := range strings.FieldsSeq(strings.ToLower(strings.Join(c.PortalOrigins, " "))) {
		if origin = strings.TrimSuffix(origin, "/"); !originPattern.MatchString(origin) {
			faults = append(faults, fmt.Errorf("RECAPITO_PORTAL_ORIGINS: %.100q is not an origin such as https://app.example.com; it has no path and no *", origin))
		}
		portal.Origins = append(portal.Origins, origin)
	}
	if color := strings.TrimSpace(c.PortalColor); colorPattern.MatchString(color) {
		portal.Color = "#" + strings.TrimPrefix(color, "#")
	} else if color != "" {
		faults = append(faults, fmt.Errorf("RECAPITO_PORTAL_COLOR: %.40q is not a colour such as #0d7549", color))
	}
	if c.PortalLogo != "" {
		faults = append(faults, readLogo(c.PortalLogo, &portal))
	}
	return portal, errors.Join(faults...)
}

func readLogo(path string, portal *console.Portal) (err error) {
	if portal.LogoType = mime.TypeByExtension(filepath.Ext(path)); !strings.HasPrefix(portal.LogoType, "image/") || strings.Contains(path, "://") {
		return errors.New("RECAPITO_PORTAL_LOGO: must be the path of a .png, .svg, .jpg or .webp file")
	}
	if portal.Logo, err = os.ReadFile(path); err != nil {
		return fmt.Errorf("RECAPITO_PORTAL_LOGO: %w", err)
	}
	if size := len(portal.Logo); size == 0 || size > maxLogoBytes {
		return fmt.Errorf("RECAPITO_PORTAL_LOGO: has %d bytes; it must have from 1 to %d", size, maxLogoBytes)
	}
	return nil
}
