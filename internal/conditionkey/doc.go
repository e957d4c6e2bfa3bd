// Package conditionkey tells which conditions are interchangeable, so that an
// object can be judged once for all the waits that ask the same of it.
package conditionkey
