// Package vocabulary tells what the words that operators use for condition
// types and phases mean, in any letter case and without allocating.
package vocabulary
