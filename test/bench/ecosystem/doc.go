// Package ecosystem tests kubewait together with Flux's patch helper and kstatus,
// on a real API server. It is in this module to keep them out of users' builds.
package ecosystem
