package removal

import (
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/kube"
)

// SurveyedStep is a step that may have resources, and what a survey has found out about it.
type SurveyedStep struct {
	Step
	Recorded record.Step
	// Node is nil for a step that is no longer declared, and Objects for an External step.
	Node    *graph.Node
	Objects *apply.Step
	// IsInactive is set for a step that is switched off, and whose resources are not to be deleted.
	IsInactive bool
	// SwitchErr is why it is not known whether it is inactive, or retained, or else nil.
	SwitchErr error
	// WasReady is set if the step was ready when its owner last lived.
	WasReady bool
	// NeedsReading is set if this pass could do anything about its objects.
	NeedsReading bool
	// Former is nil unless the objects of the operator's earlier code are to be looked for.
	Former *FormerSearch

	// IsRead is set once the step's objects have been asked for. Err is why nothing can be done about them.
	IsRead bool
	Err    error
	// MayHaveCRD is set if its kind seems not to be installed, but its CRD may not be read.
	MayHaveCRD bool
	// IsUnreadable is set if teardown has nothing more to do for the step, and what is left of it cannot be read.
	IsUnreadable bool
}

// FormerSearch is what is known of the names of a step's objects.
type FormerSearch struct {
	// Unrendered is what desired has returned, if AreKnown. It may well fail without earlier steps' values.
	Unrendered []any
	AreKnown   bool
}

// read loads the step's objects, unless that has been done.
func (s *SurveyedStep) read(ctx context.Context, rec *record.Record) {
	if s.IsRead || s.Objects == nil {
		return
	}
	s.IsRead, s.Err = true, s.SwitchErr
	if s.Err == nil {
		s.Err = LoadRecorded(ctx, s.Objects, rec.Namespaces(s.Recorded))
	}
	s.excuseErr(rec)
}

// excuseErr drops an error that hides no work. A kind that is not installed has no objects, and neither has a step
// that never ran. Those of an inactive step are left alone anyway, as are those that teardown has let go of.
func (s *SurveyedStep) excuseErr(rec *record.Record) {
	missing, isMissing := errors.AsType[*kube.NotInstalledError](s.Err)
	s.MayHaveCRD = isMissing && missing.Unproven
	switch {
	case s.Err == nil, meta.IsNoMatchError(s.Err), !rec.Has(s.Recorded):
		s.Err = nil
	case s.IsInactive, slices.Contains(rec.Teardown.Finished, s.Name):
		s.Err, s.IsUnreadable = nil, true
	}
}

// gaveReferenceToAll reports whether the step has had objects, and has given each a reference to the owner.
func (s *SurveyedStep) gaveReferenceToAll(ctx context.Context, rec *record.Record) bool {
	o := s.Objects
	if o.Retain || slices.Contains(rec.Unreferenced, s.Name) || !rec.Has(s.Recorded) {
		return false
	}
	namespaced, err := o.Kube.IsNamespaced(ctx, o.Kind.GVK)
	return err == nil && (o.Owner.Namespace == "" || namespaced && len(rec.Namespaces(s.Recorded)) == 0)
}

// excuseLostAccess lets teardown go on without a step that the operator will never again be allowed to read. That is
// so if the garbage collector has deleted an earlier step's RoleBinding, as it does in a foreground deletion. The
// step's objects must need nothing more of the workflow: they are retained, or the garbage collector takes them too.
func (s *SurveyedStep) excuseLostAccess(ctx context.Context, rec *record.Record, steps []*SurveyedStep) {
	if !apierrors.IsForbidden(s.Err) || s.SwitchErr != nil || s.Node == nil {
		return
	}
	hasEnded := func(end record.JobEnd) bool { return s.Node.HasName(end.Step) }
	if s.Kind == kinds.Job && !slices.ContainsFunc(slices.Collect(maps.Values(rec.Jobs)), hasEnded) {
		return // A running Job may have the workflow's finalizer.
	}
	isLostGrant := func(earlier *SurveyedStep) bool {
		return earlier.Node != nil && s.Node.Follows(earlier.Node) && kinds.MayGrantAccess(earlier.Kind) &&
			earlier.IsRead && earlier.Err == nil && rec.Has(earlier.Recorded) && len(earlier.Objects.All()) == 0
	}
	if slices.ContainsFunc(steps, isLostGrant) && (s.Retain || s.gaveReferenceToAll(ctx, rec)) {
		s.Err, s.IsUnreadable = nil, true
	}
}

// LoadRecorded has a step's view show every namespace in which it may have objects: the owner's, and those
// that the record has for it.
func LoadRecorded(ctx context.Context, s *apply.Step, recorded []string) error {
	namespaced, err := s.Kube.IsNamespaced(ctx, s.Kind.GVK)
	switch {
	case err != nil:
		return err
	case !namespaced || slices.Contains(recorded, record.EveryNamespace):
		recorded = []string{inventory.AllNamespaces}
	case s.Owner.Namespace != "":
		recorded = append(slices.Clip(recorded), s.Owner.Namespace)
	}
	return s.View.Load(ctx, recorded)
}

// SurveyInput is all that a survey starts from.
type SurveyInput struct {
	Workflow *record.Workflow
	Record   *record.Client
	Shared   *apply.Shared
	// Access has one for each way in which declared steps read objects.
	Access []apply.Access
	// Declared has the declared steps that may have resources. The survey fills them in.
	Declared []*SurveyedStep

	IsTeardown bool
	// DeletionVersion is the owner's resourceVersion in the event that has shown its deletion begin, or "".
	DeletionVersion string
	// IsReloaded is set if the views are known to have all objects, as after an earlier survey of that deletion.
	IsReloaded bool

	// ReadsUndeclared is set if there may be something to do about the objects of undeclared steps.
	ReadsUndeclared, PruneUndeclared bool
	// AreAllApplied is set if no declared step can still refer to those objects.
	AreAllApplied bool
}

// Decided is a resource with what has been decided for it.
type Decided struct {
	// Object is nil for the resource of an External step.
	Object client.Object
	Decision
}
