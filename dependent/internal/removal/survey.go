package removal

import (
	"cmp"
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

// A Survey has what every step has and wants, and the decisions that follow. It is safe for concurrent use.
type Survey struct {
	// Steps has the declared ones, and then those that are not and have objects.
	Steps []*SurveyedStep
	// CascadeErr is why nothing may be deleted for an owner that is being deleted, or nil.
	CascadeErr error
	// IsReloaded is for [SurveyInput.IsReloaded] of the next survey.
	IsReloaded bool
	// IsAllWanted is set if every object that has been read is wanted by its own step. None has a decision then.
	IsAllWanted bool

	record *record.Client
	graph  *graph.Graph
	// objects and steps have one for each of the situation's resources.
	objects []client.Object
	steps   []*SurveyedStep

	mu        sync.Mutex
	situation Situation
	decided   map[*SurveyedStep][]Decided
	// givenUp counts the OnDelete steps that were given up when decided was made.
	givenUp int
}

// NewSurvey reads the steps' objects, and decides on them. In teardown it first finds out how the owner was
// deleted. It writes only to the owner's record, and to objects of the operator's earlier code.
func NewSurvey(ctx context.Context, in SurveyInput) *Survey {
	s := &Survey{record: in.Record, graph: in.Workflow.Graph}
	s.Steps = slices.Concat(in.Declared, recordedUndeclared(ctx, in))
	for _, step := range s.Steps {
		if step.NeedsReading {
			step.read(ctx, in.Record.Get())
		}
	}
	s.Steps = addUnrecorded(in, s.Steps)

	formers := findFormerObjects(ctx, in, s.Steps)
	if in.IsTeardown {
		s.IsReloaded = in.IsReloaded || reload(ctx, in.Record.Get(), s.Steps)
		for _, step := range s.Steps {
			step.excuseLostAccess(ctx, in.Record.Get(), s.Steps)
		}
		s.CascadeErr = learnCascade(ctx, in, s.Steps, formers)
	}
	if s.CascadeErr == nil {
		markFormerObjects(ctx, in.Record, s.Steps, formers)
	}
	// What contains other objects can be decided on only with all of them in view.
	if slices.ContainsFunc(s.Steps, mayDeleteContainer) {
		for _, step := range s.Steps {
			if !step.IsInactive {
				step.read(ctx, in.Record.Get())
			}
		}
	}
	s.IsAllWanted = len(in.Workflow.Undeclared(in.Record.Get())) == 0 && in.Shared.IsAllWanted(in.Access)
	s.describe(in)
	s.decide()
	return s
}

func mayDeleteContainer(step *SurveyedStep) bool {
	isUnwanted := func(obj client.Object) bool {
		return step.Intent != WantsObjects || !step.Wants(client.ObjectKeyFromObject(obj))
	}
	return step.IsRead && kinds.ContainsObjects(step.Kind) && slices.ContainsFunc(step.Objects.All(), isUnwanted)
}

// describe puts what has been found in the terms of [Decide].
func (s *Survey) describe(in SurveyInput) {
	s.situation = Situation{
		OwnerIsDeleted: in.IsTeardown, WhyOrphaned: in.Record.Get().Teardown.WhyOrphaned(),
		IsCascadeUnseen: in.Record.Get().Teardown.Cascade == record.CascadeUnseen, PruneUndeclared: in.PruneUndeclared,
	}
	byLabel := map[*inventory.View]map[string]*SurveyedStep{}
	for _, step := range s.Steps {
		s.situation.Steps = append(s.situation.Steps, &step.Step)
		// A release that drops a step may drop the right to read its objects too. They stay, as retained ones do.
		isDropped := in.IsTeardown && step.Node == nil && apierrors.IsForbidden(step.Err)
		if step.Err != nil && !isDropped {
			s.situation.Unread = cmp.Or(s.situation.Unread, step.Name)
		}
		switch {
		case step.Objects == nil && step.Intent == WantsNothing:
			s.add(step, nil, Resource{})
		case step.IsUnreadable, isDropped:
			others := in.Record.Get().Namespaces(step.Recorded)
			for _, namespace := range append(slices.Clip(others), in.Shared.Owner.Namespace) {
				s.add(step, nil, Resource{
					Kind: step.Kind, Key: client.ObjectKey{Namespace: namespace}, IsPresumed: true, IsMarkedRetained: isDropped,
				})
			}
		case step.IsRead && !s.IsAllWanted:
			view := step.Objects.View
			if byLabel[view] == nil {
				byLabel[view] = map[string]*SurveyedStep{}
			}
			for _, name := range step.Objects.Node.Names() {
				byLabel[view][name] = step
			}
		}
	}
	for _, first := range s.Steps { // In the order of the steps, so that messages are the same in each pass.
		if first.Objects != nil && byLabel[first.Objects.View] != nil {
			s.addObjects(first.Objects.View, byLabel[first.Objects.View], in.Shared.Names)
			delete(byLabel, first.Objects.View)
		}
	}
}

// addObjects adds each object of the view to the step of its label.
func (s *Survey) addObjects(view *inventory.View, byLabel map[string]*SurveyedStep, names *marks.Names) {
	for _, obj := range view.All() {
		if step := byLabel[names.StepOf(obj)]; step != nil && step.Objects.IsOurs(obj) {
			s.add(step, obj, resourceOf(step.Objects, obj))
		}
	}
}

func (s *Survey) add(step *SurveyedStep, obj client.Object, resource Resource) {
	resource.Step = &step.Step
	s.situation.Resources = append(s.situation.Resources, resource)
	s.objects, s.steps = append(s.objects, obj), append(s.steps, step)
}

// resourceOf describes one of a step's objects, but for its Step.
func resourceOf(s *apply.Step, obj client.Object) Resource {
	r := Resource{
		Kind: s.Kind.GVK.GroupKind(), Key: client.ObjectKeyFromObject(obj), UID: obj.GetUID(),
		IsMarkedRetained: s.IsMarkedRetained(obj), RefersToOwner: s.Owner.IsReferredToBy(obj),
	}
	for _, ref := range s.Owner.OtherReferences(obj) {
		r.OtherOwners = append(r.OtherOwners, ref.UID)
	}
	switch r.Kind {
	case kinds.Claim:
		r.Volume, _, _ = unstructured.NestedString(kinds.WholeContent(obj), "spec", "volumeName")
	case kinds.CRD:
		content := kinds.WholeContent(obj)
		r.Defines.Group, _, _ = unstructured.NestedString(content, "spec", "group")
		r.Defines.Kind, _, _ = unstructured.NestedString(content, "spec", "names", "kind")
	}
	return r
}

// Decided returns the decisions on a step's resources.
func (s *Survey) Decided(step *SurveyedStep) []Decided { return s.decide()[step] }

// decide returns all decisions. It makes them again only if the record says that another OnDelete step
// has been given up.
func (s *Survey) decide() map[*SurveyedStep][]Decided {
	s.mu.Lock()
	defer s.mu.Unlock()
	givenUp := s.record.Get().Teardown.GivenUp
	if s.decided != nil && len(givenUp) == s.givenUp {
		return s.decided
	}
	for _, name := range givenUp {
		for _, step := range s.Steps {
			if step.Node == nil || s.graph.Find(name).Follows(step.Node) {
				step.GivenUp = name
			}
		}
	}
	s.decided, s.givenUp = map[*SurveyedStep][]Decided{}, len(givenUp)
	for i, decision := range Decide(s.situation) {
		if !s.situation.Resources[i].IsPresumed {
			s.decided[s.steps[i]] = append(s.decided[s.steps[i]], Decided{s.objects[i], decision})
		}
	}
	return s.decided
}

// Has reports whether one of the step's resources has the disposal.
func (s *Survey) Has(step *SurveyedStep, disposal Disposal) bool {
	return slices.ContainsFunc(s.Decided(step), func(d Decided) bool { return d.Disposal == disposal })
}

// HasWork reports whether the step, which may be nil, may have something to delete or let go of.
func (s *Survey) HasWork(step *SurveyedStep) bool {
	switch {
	case step == nil:
		return false
	case step.Objects == nil:
		return step.Intent == WantsNothing && !step.IsInactive && !slices.Contains(s.record.Get().Gone, step.Name)
	}
	isUnwanted := func(d Decided) bool { return d.Disposal != Wanted }
	return step.Err != nil || step.MayHaveCRD || slices.ContainsFunc(s.Decided(step), isUnwanted)
}
