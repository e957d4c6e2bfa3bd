// Package upgrade kills an operator that was built on the first release, in the
// middle of its work, and checks that one built on today's code carries on.
//
// The test takes the first release from git's history, so it has a build tag:
//
//	go test -tags upgrade ./test/envtest/upgrade
package upgrade
