package store

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// conditions builds a WHERE clause. Values only ever travel as arguments.
type conditions struct {
	terms []string
	args  []any
}

// arg returns the placeholder of a new argument.
func (c *conditions) arg(value any) string {
	c.args = append(c.args, value)
	return fmt.Sprintf("$%d", len(c.args))
}

// add takes a term with a ? for each argument.
func (c *conditions) add(term string, args ...any) {
	for _, arg := range args {
		term = strings.Replace(term, "?", c.arg(arg), 1)
	}
	c.terms = append(c.terms, term)
}

func (c *conditions) addIn(column string, values []webhook.ID) {
	args := []any{webhook.ID{}} // NULL, which matches nothing
	if len(values) > 0 {
		args = nil
	}
	for _, value := range values {
		args = append(args, value)
	}
	c.add(column+" IN (?"+strings.Repeat(", ?", len(args)-1)+")", args...)
}

// addTenant adds nothing for all tenants.
func (c *conditions) addTenant(column, tenant string) {
	if tenant != webhook.AllTenants {
		c.add(column+" = ?", tenant)
	}
}

// addRange takes zero for no bound.
func (c *conditions) addRange(column string, after, before webhook.ID) {
	c.add(column+" > ? AND "+column+" < ?", orFirst(after), cmp.Or(before, webhook.LastID))
}

// clause returns the terms, and starts the next clause of the same statement.
func (c *conditions) clause() string {
	defer func() { c.terms = nil }()
	return " WHERE " + cmp.Or(strings.Join(c.terms, " AND "), "true")
}

// quoted lists constants of our own for IN.
func quoted(constants []string) string { return "('" + strings.Join(constants, "', '") + "')" }
