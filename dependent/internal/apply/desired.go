package apply

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
)

// DesireInput is all that a step's objects follow from in one pass.
type DesireInput struct {
	// Unrendered is what desired has returned: objects or apply configurations, which share no interface.
	Unrendered []any
	// RestartOn has the content of the steps that this one restarts on.
	RestartOn []RestartInput
	// Read has what desired has read.
	Read ReadStates
}

// RestartInput is the content of one step that a workload restarts on.
type RestartInput struct {
	// Names are those under which its hash may be stored. The first is the one to use.
	Names []string
	// Hash is empty if the step has no value in this pass, which counts as no change.
	Hash string
	// HashBeforeTakeover is empty unless the workflow is taking the step's objects over.
	HashBeforeTakeover string
}

// Desired is what a step wants in one pass, checked and ready for a [Batch].
type Desired struct {
	DesireInput
	// WaitKey changes when the step's wait should start afresh.
	WaitKey string
	// IsPostponed is set if desired has named other objects too often to be applied now.
	IsPostponed bool
	Effects     Effects

	list *desiredList
	// rendered has the objects rendered, if the list is new in this pass.
	rendered []*unstructured.Unstructured
}

// Objects has one for each of Unrendered.
func (d *Desired) Objects() []DesiredObject { return d.list.objects }

// Subject names the one object, or else the kind.
func (d *Desired) Subject() string { return d.list.subject }

// Namespaces are those of the objects, sorted. That of a cluster-scoped object is "".
func (d *Desired) Namespaces() []string { return d.list.namespaces }

// NeedsFinalizer reports whether the garbage collector alone would leave one of the objects behind.
func (d *Desired) NeedsFinalizer() bool { return d.list.needsFinalizer }

// IsWaitKeyCurrent is false while WaitKey is that of an earlier result of desired, to keep the deadline of a loop.
func (d *Desired) IsWaitKeyCurrent() bool { return d.WaitKey == d.list.hash }

// Desire checks what desired has returned, and compares it with the last result. It writes nothing.
func Desire(ctx context.Context, s *Step, in DesireInput) (*Desired, error) {
	digests, err := digestsOf(s, in)
	if err != nil {
		return nil, mistake.Mark(err)
	}
	last := s.Memory.wanted.Load()
	desired := &Desired{DesireInput: in, list: last}
	hasDigest := func(o DesiredObject, d digest) bool { return o.digest == d }
	if last == nil || !slices.EqualFunc(last.objects, digests, hasDigest) {
		if desired.rendered, err = renderAll(ctx, s, in.Unrendered); err != nil {
			return nil, err
		}
		if desired.list, err = newDesiredList(s, desired.rendered, digests, in.RestartOn); err != nil {
			return nil, mistake.Mark(err)
		}
	}
	if isNewGeneration := s.Memory.generation.Swap(s.Generation) != s.Generation; isNewGeneration {
		s.Memory.changes, last = nil, nil
	}
	limitChanges(s, last, desired)
	if !desired.IsPostponed {
		s.Memory.wanted.Store(desired.list)
	}
	return desired, nil
}

// digestsOf returns for each object a digest of all that is written on it.
func digestsOf(s *Step, in DesireInput) ([]digest, error) {
	digests := make([]digest, len(in.Unrendered))
	for i, obj := range in.Unrendered {
		sum, err := digestOf(obj)
		if err != nil {
			return nil, err
		}
		if s.OneAtATime {
			sum = sum.with(strconv.Itoa(i))
		}
		if s.Retain && s.GivesNoReference { // RetainWhen may change its answer.
			sum = sum.with("retained")
		}
		for _, input := range in.RestartOn {
			sum = sum.with(input.Hash)
		}
		digests[i] = sum
	}
	return digests, nil
}

func renderAll(ctx context.Context, s *Step, unrendered []any) (all []*unstructured.Unstructured, err error) {
	all = make([]*unstructured.Unstructured, len(unrendered))
	for i, obj := range unrendered {
		if all[i], err = s.Render(ctx, obj); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func newDesiredList(
	s *Step, rendered []*unstructured.Unstructured, digests []digest, restartOn []RestartInput,
) (*desiredList, error) {
	list := &desiredList{kind: &s.Kind, objects: make([]DesiredObject, len(rendered)), subject: s.Kind.GVK.Kind}
	if len(rendered) == 1 {
		list.subject = s.Kind.Describe(client.ObjectKeyFromObject(rendered[0]))
	} else {
		list.positions = make(map[client.ObjectKey]int, len(rendered))
	}
	hashes := make([]string, len(rendered))
	for i, obj := range rendered {
		key := client.ObjectKeyFromObject(obj)
		if list.find(key) != nil {
			return nil, fmt.Errorf("desired returned %s twice: give each object its own name", s.Kind.Describe(key))
		}
		hash, err := hashOfDesired(obj, s.Owner, s.Owner)
		if err != nil {
			return nil, err
		}
		list.objects[i] = DesiredObject{
			Key: key, JobHashes: jobHashesOf(s, obj, hash), position: i, digest: digests[i], memory: memoryOf(s, key),
		}
		if list.positions != nil {
			list.positions[key] = i
		}
		if s.CreateOnly { // Only its name is kept up to date.
			hash = key.String()
		}
		hashes[i] = hash
		list.namespaces = append(list.namespaces, key.Namespace)
		escapesCollector := !s.Retain && !s.Owner.CanBeReferredToFrom(key.Namespace)
		list.needsFinalizer = list.needsFinalizer || escapesCollector || kinds.IsJobWithTTL(s.Kind, obj)
	}
	slices.Sort(list.namespaces)
	list.namespaces = slices.Clip(slices.Compact(list.namespaces))
	slices.Sort(hashes)
	for _, input := range restartOn {
		hashes = append(hashes, input.Hash)
	}
	list.hash = marks.Hash([]byte(strings.Join(hashes, ",")))
	return list, nil
}

// memoryOf returns what is remembered of the object, which is nothing unless the step wanted it before.
func memoryOf(s *Step, key client.ObjectKey) *objectMemory {
	if before := s.Memory.Find(key); before != nil {
		return before.memory
	}
	return &objectMemory{}
}

// jobHashesOf returns the hashes by which a run of the Job is known, or nil for any other kind.
func jobHashesOf(s *Step, rendered *unstructured.Unstructured, current string) *JobHashes {
	if !s.Kind.Is(kinds.Job) {
		return nil
	}
	hashes := &JobHashes{Current: current}
	for _, earlier := range s.EarlierOwners {
		hash, _ := hashOfDesired(rendered, s.Owner, earlier) // It has been encoded for current.
		hashes.Earlier = append(hashes.Earlier, hash)
	}
	return hashes
}

// limitChanges sets the WaitKey of next, and postpones it if desired keeps naming other objects. last is
// nil in the first pass of a generation.
func limitChanges(s *Step, last *desiredList, next *Desired) {
	hasChanged := last != nil && last.hash != next.list.hash
	if hasChanged && s.Memory.changes == nil {
		s.Memory.changes = &desiredChanges{waitKey: last.hash}
	}
	changes := s.Memory.changes
	switch {
	case changes == nil:
		next.WaitKey = next.list.hash
		return
	case !hasChanged:
		changes.renames.noWriteNeeded(s.Clock.Now())
	case hasOtherNames(last, next.list):
		isAllowed, effects := changes.renames.ask(s.Clock.Now(), desiredChangeGap, s.Node.Name, next.Subject())
		if !isAllowed {
			next.WaitKey, next.IsPostponed, next.Effects = changes.waitKey, true, effects
			return
		}
		changes.renames.wrote(s.Clock.Now(), desiredKeepsChanging("metadata.name"))
	}
	if hasChanged {
		changes.sinceReady++
	}
	if !changes.keepsDeadline() {
		changes.waitKey = next.list.hash
	}
	next.WaitKey = changes.waitKey
}

func hasOtherNames(last, next *desiredList) bool {
	isNew := func(e DesiredObject) bool { return last.find(e.Key) == nil }
	return len(last.objects) != len(next.objects) || slices.ContainsFunc(next.objects, isNew)
}
