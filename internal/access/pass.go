package access

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

// Pass is what a workflow needs of a waitfor.Pass beyond its public methods.
type Pass interface {
	// Record returns the owner's memory. It is nil if the pass cannot be used, as for a
	// stale owner. Call no other method then.
	Record() *owner.Record

	// State returns the named condition as Commit would leave it. Its Reason is empty
	// if there is none. It also reads conditions that are no wait's.
	State(name string) decide.State

	// Reader reads from the cache, and has the owner woken by what it has read.
	Reader() kube.Reader

	// Check checks a subject once and uncached, which fills in the objects that it reads
	// into. It decides and stores nothing. subject is a waitfor.Subject, which this package
	// cannot import.
	Check(ctx context.Context, subject any) (condition.Verdict, error)

	// StepSubject returns a valid waitfor.Subject in the form for a Wait step. With verdictOnly,
	// its objects are read as by Wait.VerdictOnly until they are met, if their condition is built in.
	StepSubject(subject any, verdictOnly bool) any

	// Block sets the named condition to False with the reason and text. A wait of that
	// name starts afresh later, but keeps its release and, with Once, its being met.
	Block(name, reason, text string)

	// Paused reports whether WithPause holds the owner. Until then checks nothing.
	Paused() bool
	// Pause stops the clocks of the named waits, which go on when the pause ends. Call
	// it, in place of Until, if the owner is paused. A name with no condition, or with
	// one that no wait wrote, such as a blocked step's, is left as it is.
	Pause(names ...string)

	// PatchOwner calls patch with the newest resourceVersion of the owner that the pass
	// knows, while no status write is under way. patch returns the API server's reply,
	// or nil if it wrote nothing. Commit gives the caller's owner the new version.
	PatchOwner(ctx context.Context, patch func(ctx context.Context, resourceVersion string) (client.Object, error)) error

	// SaveStatusFields makes Commit's one write also carry the status fields, besides
	// the conditions, that the caller's owner then has.
	SaveStatusFields()
}
