//go:build !unix

package app

import "math"

// openFileLimit has no limit to notify on this system.
func openFileLimit() int { return math.MaxInt32 }
