package cugate

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

func not(text, expected string) error { return fmt.Errorf("`%.80s` is not %s", text, expected) }

// quantity splits a plain decimal number from what follows it.
func quantity(text string) (number float64, unit string, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	unit = strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(unit)], 64)
	return number, strings.TrimSpace(unit), err == nil
}

var units = map[string]time.Duration{
	"ns": 1, "nsec": 1,
	"us": time.Microsecond, "usec": time.Microsecond, "\u00b5s": time.Microsecond, "\u03bcs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
}

// ParseDuration reads `20ms` or `1.5 s`, as in a label or a hint. A bare number other than 0 is ambiguous.
func ParseDuration(text string) (time.Duration, error) {
	number, unit, ok := quantity(text)
	nanos := math.Round(number * float64(units[unit]))
	if ok && (units[unit] > 0 || unit == "" && number == 0) && nanos < 1<<63 {
		return time.Duration(nanos), nil
	}
	return 0, not(text, "a duration; give a number and a unit, such as 20ms or 1.5s")
}

// ParseFraction reads `25%` or `0.25`, as a number from 0 to 1. A bare 1 or more is ambiguous.
func ParseFraction(text string) (float64, error) {
	switch number, unit, ok := quantity(text); {
	case ok && unit == "%" && number <= 100:
		return number / 100, nil
	case ok && unit == "" && number < 1:
		return number, nil
	}
	return 0, not(text, "a percentage; give one from 0% to 100%, with the % sign")
}

// ParseCount reads `0`, `4` or `1000`.
func ParseCount(text string) (uint64, error) {
	count, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, not(text, "a whole number; give 0 or more, in digits")
	}
	return count, nil
}

// ParseSwitch reads `on`, `true`, `yes` or `1`, and `off`, `false`, `no` or `0`.
func ParseSwitch(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "on", "true", "yes", "1":
		return true, nil
	case "off", "false", "no", "0":
		return false, nil
	}
	return false, not(text, "a switch; give on or off")
}
