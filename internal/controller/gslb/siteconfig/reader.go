package siteconfig

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/tsig"
)

// reader reads flags and environment variables, and remembers the first error.
type reader struct {
	lookup LookupEnv
	err    error
}

// input is a list of values, with the flag or variable that they came from.
type input struct {
	origin string
	values []string
}

func (r *reader) check(origin string, err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", origin, err)
	}
}

func (r *reader) text(variable string) string {
	value, _ := r.lookup(variable)
	return strings.TrimSpace(value)
}

func (r *reader) list(variable string) input {
	return input{origin: variable, values: source.SplitList(r.text(variable))}
}

// seconds also reads 0 as the default, since nothing in berth needs a period to be turned off.
func (r *reader) seconds(variable string, byDefault time.Duration) time.Duration {
	text := r.text(variable)
	if text == "" {
		return byDefault
	}
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		r.check(variable, fmt.Errorf("%q is not a number of seconds", text))
	}
	if count == 0 {
		return byDefault
	}
	return time.Duration(count) * time.Second
}

// key returns nil if no path is given.
func (r *reader) key(flag, path string) *tsig.Key {
	if path == "" {
		return nil
	}
	key, err := tsig.Read(path)
	r.check(flag, err)
	return key
}

func parseEach[T any](r *reader, in input, parse func(string) (T, error)) []T {
	var values []T
	for _, text := range in.values {
		value, err := parse(strings.TrimSpace(text))
		r.check(in.origin, err)
		values = append(values, value)
	}
	return values
}
