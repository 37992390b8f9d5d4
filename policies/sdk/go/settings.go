package cugate

import (
	"fmt"
	"time"
)

// Setting is something that `--set KEY=VALUE` may change.
type Setting struct {
	Key      string
	Fallback string // The value when the user gives none.
	About    string
}

// Setup is what a policy starts with. A setting that its methods cannot read is zero, and rejects the settings.
type Setup struct {
	Settings  map[string]string
	Device    Device
	Placement Placement
	MaxHold   time.Duration // The watchdog overrules a policy that keeps work waiting this long.
	err       error
}

// Text reads a setting as it was typed.
func (s *Setup) Text(key string) string {
	return read(s, key, func(text string) (string, error) { return text, nil })
}

// Duration reads a setting such as `20ms`.
func (s *Setup) Duration(key string) time.Duration { return read(s, key, ParseDuration) }

// Fraction reads a setting such as `25%`, as a number from 0 to 1.
func (s *Setup) Fraction(key string) float64 { return read(s, key, ParseFraction) }

// Count reads a setting such as `4`.
func (s *Setup) Count(key string) uint64 { return read(s, key, ParseCount) }

// Switch reads a setting such as `on` or `off`.
func (s *Setup) Switch(key string) bool { return read(s, key, ParseSwitch) }

func read[T any](s *Setup, key string, parse func(string) (T, error)) T {
	text, declared := s.Settings[key]
	value, err := parse(text)
	switch {
	case s.err != nil:
	case !declared:
		s.err = fmt.Errorf("`%s` is missing from Definition.Settings; declare it", key)
	case err != nil:
		s.err = fmt.Errorf("%s: %w", key, err)
	}
	return value
}
