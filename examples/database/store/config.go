// Package store has what any operator of a Database needs, with kubewait or without:
// the objects that it consists of, and the interface to its running members.
package store

import (
	"context"
	"time"

	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
)

// Config holds an operator's settings.
type Config struct {
	Admin Admin
	// Retry is the time between checks of what the operator does not watch.
	Retry time.Duration
	// BackupTimeout is how long the last backup may hold a Database's deletion.
	BackupTimeout time.Duration
}

// Admin talks to the running members of a Database.
type Admin interface {
	// Bootstrap joins the members into a cluster with this password. It is safe to repeat.
	Bootstrap(ctx context.Context, db *v1.Database, password string) error
	// CaughtUp reports whether every member has all of the data, so that one may stop.
	CaughtUp(ctx context.Context, db *v1.Database) (bool, error)
}
