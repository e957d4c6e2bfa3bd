// Package upgrade checks both promises to the users of an earlier release. An operator
// that was built on one is killed in the middle of its work, and one built on today's
// code must carry on. And the release's examples must run on today's code, once the
// upgrade steps of CHANGELOG.md are applied: those are testdata/RELEASE-examples.patch.
//
// The tests take the releases from git's history, so they have a build tag:
//
//	go test -tags upgrade ./test/envtest/upgrade
package upgrade
