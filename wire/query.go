package wire

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// QueryFields returns the fields of a query type, such as DeliveryQuery, that are parameters.
func QueryFields(query reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(query), func(f reflect.StructField) bool { return f.Tag.Get("query") == "" })
}

// EncodeQuery writes the set fields of a query, such as a DeliveryQuery.
func EncodeQuery[Query any](query Query) url.Values {
	values := url.Values{}
	for _, field := range QueryFields(reflect.TypeFor[Query]()) {
		name, value := field.Tag.Get("query"), reflect.ValueOf(query).FieldByIndex(field.Index)
		if list, ok := reflect.TypeAssert[[]string](value); ok {
			values[name] = list
		} else if !value.IsZero() {
			values.Set(name, fmt.Sprint(value.Interface()))
		}
	}
	return values
}

// ParseQuery reads a query string. An unknown parameter is an error, since a mistyped filter would
// otherwise match everything. An empty one is unset.
func ParseQuery[Query any](raw string, query *Query) error {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return errors.New("the query string is not percent-encoded properly")
	}
	var known []string
	for _, field := range QueryFields(reflect.TypeFor[Query]()) {
		name := field.Tag.Get("query")
		given := slices.DeleteFunc(values[name], func(text string) bool { return text == "" })
		if err := setParameter(reflect.ValueOf(query).Elem().FieldByIndex(field.Index), given); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		known = append(known, name)
		delete(values, name)
	}
	for name := range values {
		return fmt.Errorf("%.40q is not a known parameter; use %s", name, strings.Join(known, ", "))
	}
	return nil
}

func setParameter(field reflect.Value, given []string) error {
	if len(given) == 0 {
		return nil
	}
	if len(given) > 1 && field.Kind() != reflect.Slice {
		return errors.New("may be given only once")
	}
	switch target := field.Addr().Interface().(type) {
	case *[]string:
		*target = given
	case *Time:
		return target.UnmarshalText([]byte(given[0]))
	case *int:
		var err error
		if *target, err = strconv.Atoi(strings.TrimSpace(given[0])); err != nil || *target < 1 {
			return errors.New("must be a whole number from 1 up")
		}
	case *bool:
		var err error
		if *target, err = strconv.ParseBool(strings.TrimSpace(given[0])); err != nil {
			return errors.New("must be true or false")
		}
	default:
		field.SetString(given[0])
	}
	return nil
}
