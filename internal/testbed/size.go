package testbed

import "flag"

var long = flag.Bool("long", false, "run the long form: every storm, kill and lag, more seeds, and larger fleets")

// Sized picks the value for the form that is running. The long one has the flag -long.
func Sized[T any](inQuick, inLong T) T {
	if *long {
		return inLong
	}
	return inQuick
}
