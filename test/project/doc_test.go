// Package project checks the repository as a whole: its manual, and what its packages link.
package project

const (
	root   = "../.."
	module = "github.com/kubewait/kubewait"
)
