package apply

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// ErrStoredChanged says that another writer has been quicker. Desired may have built on the object, and must be
// called again.
var ErrStoredChanged = errors.New("it has changed since desired read it")

// errReadFirst has an object looked for before it is created.
var errReadFirst = errors.New("it may exist")

var isTerminating = Pending("it is being deleted, and will be created again")

// An Object is one desired object in a [Batch].
type Object struct {
	*DesiredObject
	// Outcome and Err are what has come of it so far.
	Outcome Outcome
	Err     error

	step     *Step
	policies []Policy
	// unrendered is what desired has returned. rendered is nil until that is needed, and must not be changed.
	unrendered any
	rendered   *unstructured.Unstructured
	// readState leads to the object's entry of [ReadStates]. It is nil if desired has not read the object.
	readState *client.Object
	// mayExist is set while the view lacks the object, and that is to be confirmed before it is created.
	mayExist bool
	// effects is nil while there are none.
	effects *Effects
}

// judgeIfUnchanged sets the Outcome without rendering the object, if neither desired nor the stored object has changed
// since the two last agreed. Otherwise it reports false.
func (o *Object) judgeIfUnchanged(ctx context.Context) bool {
	item, known := o.step.View.Peek(o.Key), o.memory
	if item == nil || known.desiredDigest != o.desiredDigest() || known.storedDigest == 0 {
		return false
	}
	isSameVersion := known.version != "" && known.version == item.Version
	isWrittenOnceForSpec := known.generation == o.step.Generation && known.rewrites == nil
	if isSameVersion && isWrittenOnceForSpec && known.metVerdict.State == condition.Met {
		o.Outcome, o.Err = Outcome{Verdict: known.metVerdict, Applied: item}, nil
		return true
	}
	live := o.step.View.Get(o.Key)
	if live == nil || live.GetResourceVersion() != known.version && digestOfStored(live) != known.storedDigest {
		return false
	}
	o.Outcome, o.Err = o.judgeUnwritten(ctx, live)
	return true
}

// desiredDigest covers the state that a write of the object brings back. Under CreateOnly that is
// only its marks, since desired may then give another result in each pass.
func (o *Object) desiredDigest() digest {
	switch {
	case !o.step.CreateOnly:
		return o.digest
	case o.step.OneAtATime:
		return digest(1 + o.position)
	}
	return 1
}

// apply takes the object to its desired state. It starts from what the view shows, and reads again after
// losing a race. The view lacks an object that has no label, so readsFirst has it look for one.
func (o *Object) apply(ctx context.Context, readsFirst bool) (outcome Outcome, err error) {
	live := o.step.View.Get(o.Key)
	if live == nil && o.memory.isForeign {
		if objection := o.repeatObjection(ctx); objection != nil {
			return o.keepEffects(objection, nil)
		}
	}
	wasFoundByDesired := o.readState != nil && *o.readState != nil
	o.mayExist = live == nil && (readsFirst || wasFoundByDesired || o.memory.uid != "" || o.memory.isForeign)
	for reads, lastVersion := 0, ""; err == nil; reads++ {
		outcome, err = o.applyOver(ctx, live)
		needsReading := errors.Is(err, errReadFirst) || errors.Is(err, write.ErrChanged)
		if needsReading && reads == write.MaxTries && versionOf(live) != lastVersion {
			return Outcome{}, ErrStoredChanged // It keeps changing. A conflict with no change is admission's refusal.
		}
		if !needsReading || reads == write.MaxTries {
			break
		}
		o.mayExist, lastVersion = false, versionOf(live)
		live, err = o.step.Writer.Read(ctx, o.Key)
	}
	if isRefused := err != nil || outcome.Verdict.State == condition.Failed && outcome.Applied == nil; isRefused {
		return o.withoutSecrets(ctx, live, outcome, err)
	}
	return outcome, nil
}

// applyOver is the order of the work on one object: claim, render, compare, write, judge. live is nil
// if it is missing. The error is write.ErrChanged if the object is to be read again.
func (o *Object) applyOver(ctx context.Context, live client.Object) (Outcome, error) {
	s, known := o.step, o.memory
	known.isForeign = false
	if live == nil || live.GetDeletionTimestamp() != nil {
		return o.applyMissing(ctx, live)
	}
	objection, err := objectionTo(ctx, s, live, known.uid)
	if objection != nil {
		o.watchForeign(ctx)
	}
	if objection != nil || err != nil {
		return o.keepEffects(objection, err)
	}
	w, err := o.newWrite(ctx, live)
	if err != nil {
		return Outcome{}, err
	}
	var tolerated digest
	if o.isSameAsLastApplied(live) {
		tolerated = known.tolerated
	}
	needed := needOf(s, w, tolerated)
	switch needed {
	case needsNothing:
		o.remember(live, tolerated)
		return o.judgeUnwritten(ctx, live)
	case needsApply:
		if held, err := o.askPolicies(ctx, w); held != nil || err != nil {
			return o.keepEffects(held, err)
		}
	}
	return o.write(ctx, w, needed)
}

// applyMissing is for an object that is missing, or will be once it has terminated.
func (o *Object) applyMissing(ctx context.Context, terminating client.Object) (Outcome, error) {
	w, err := o.newWrite(ctx, nil)
	if err != nil {
		return Outcome{}, err
	}
	w.Terminating = terminating
	if held, err := o.askPolicies(ctx, w); held != nil || err != nil {
		return o.keepEffects(held, err)
	}
	switch {
	case o.mayExist:
		return Outcome{}, errReadFirst
	case terminating == nil:
	case o.step.Writer.IsGone(terminating):
		o.readState = nil
	default:
		o.watchForeign(ctx)
		return Outcome{Verdict: isTerminating}, nil
	}
	return o.write(ctx, w, needsApply)
}

// newWrite returns what to apply over live, which may be nil.
func (o *Object) newWrite(ctx context.Context, live client.Object) (w *Write, err error) {
	if o.rendered == nil {
		if o.rendered, err = o.step.Render(ctx, o.unrendered); err != nil {
			return nil, err
		}
	}
	w = &Write{DesiredObject: o.DesiredObject, Live: live}
	w.Body, err = markedBody(o.step, o.DesiredObject, o.rendered, live)
	for i := 0; i < len(o.policies) && err == nil; i++ {
		err = o.policies[i].ChangeBody(w)
	}
	return w, err
}

// askPolicies returns nil unless one of them holds the write.
func (o *Object) askPolicies(ctx context.Context, w *Write) (*Outcome, error) {
	for _, policy := range o.policies {
		if held, err := policy.HoldWrite(ctx, w); held != nil || err != nil {
			return held, err
		}
	}
	return nil, nil
}

// write makes the write that is needed, unless the object is in a loop.
func (o *Object) write(ctx context.Context, w *Write, needed need) (Outcome, error) {
	if o.readState != nil && stateOf(*o.readState) != stateOf(w.Live) {
		return Outcome{}, ErrStoredChanged
	}
	if !o.mayWriteNow() {
		return Outcome{Verdict: Pending(o.memory.rewrites.cause)}, nil
	}
	o.memory.storedDigest = 0 // If the reply is lost, nothing says what is there.
	recorded := o.step.SecretDigests[o.Key.String()]
	isSameAsLast := o.isSameAsLastApplied(w.Live) || recorded != "" && recorded == digestOfSecret(w.Body, w.Live)
	result, err := send(ctx, o.step, w, needed, isSameAsLast)
	switch {
	case err != nil, result.refused != nil:
		return o.keepEffects(result.refused, err)
	case result.immutable != nil:
		return o.replace(ctx, w, result.immutable)
	}
	o.noteChange(w.Live, result.reply)
	next, err := o.newWrite(ctx, result.reply)
	if err != nil {
		return Outcome{}, err
	}
	o.remember(result.reply, mismatchOf(o.step, next))
	if o.step.Kind.Is(kinds.Secret) && w.Body.Object["immutable"] == true && o.memory.tolerated != 0 {
		digests := map[client.ObjectKey]string{o.Key: digestOfSecret(w.Body, result.reply)}
		o.addEffects(Effects{SecretDigests: digests})
	}
	return o.judge(ctx, result.reply)
}

// mayWriteNow asks the limiter, if the object has been as desired under this generation before.
func (o *Object) mayWriteNow() bool {
	s, known := o.step, o.memory
	if known.desiredDigest == 0 || known.generation != s.Generation {
		known.rewrites = nil
		return true
	}
	gap := desiredChangeGap
	if known.desiredDigest == o.desiredDigest() {
		gap = repairGap
	}
	known.rewrites = cmp.Or(known.rewrites, &limiter{})
	isAllowed, effects := known.rewrites.ask(s.Clock.Now(), gap, s.Node.Name, s.Kind.Describe(o.Key))
	o.addEffects(effects)
	return isAllowed
}

// replace puts a change of immutable fields to the policies. If one deletes the object, it is read again.
func (o *Object) replace(ctx context.Context, w *Write, change *ImmutableChange) (Outcome, error) {
	successor, err := o.newWrite(ctx, nil)
	if err != nil {
		return Outcome{}, err
	}
	change.Successor, w.Immutable = successor.Body, change
	outcome, err := o.keepEffects(o.askPolicies(ctx, w))
	if outcome.IsDeleted {
		o.readState, o.memory.isReplacing = nil, true
		return Outcome{}, write.ErrChanged
	}
	return outcome, err
}

// noteChange tells the pass and the limiter what a write has done to before, which is nil for a creation.
func (o *Object) noteChange(before, after client.Object) {
	s, known := o.step, o.memory
	action := Create
	var differences []fields.Difference
	if before != nil {
		action, differences = Update, Differences(s.Names, before, after)
		if len(differences) == 0 {
			return
		}
		if s.Names.OwnerOf(before) != s.Owner.UID && before.GetUID() != known.uid || awaitsHandover(s, before) {
			action = TakeOver
		}
	}
	if !known.isReplacing { // The deletion has been told as a replacement.
		o.addEffects(Effects{Changes: []Change{NewChange(s, action, before, after, differences)}})
	}
	if known.rewrites != nil {
		isRepair := known.desiredDigest == o.desiredDigest()
		known.rewrites.wrote(s.Clock.Now(), causeOfRewrite(s.Names, isRepair, before, differences))
	}
}

// remember notes that obj is the step's own, and in its desired state.
func (o *Object) remember(obj client.Object, tolerated digest) {
	known := o.memory
	known.uid, known.desiredDigest, known.isReplacing = obj.GetUID(), o.desiredDigest(), false
	known.storedDigest, known.tolerated = digestOfStored(obj), tolerated
}

// isSameAsLastApplied reports whether live, which may be nil, has been in the present desired state.
func (o *Object) isSameAsLastApplied(live client.Object) bool {
	return live != nil && o.memory.desiredDigest == o.digest && o.memory.uid == live.GetUID()
}

// judgeUnwritten is judge for an object that needed no write.
func (o *Object) judgeUnwritten(ctx context.Context, live client.Object) (Outcome, error) {
	if o.memory.rewrites != nil {
		o.memory.rewrites.noWriteNeeded(o.step.Clock.Now())
	}
	return o.judge(ctx, live)
}

// judge gives the outcome of an object that is in its desired state.
func (o *Object) judge(ctx context.Context, obj client.Object) (Outcome, error) {
	s, known := o.step, o.memory
	if known.generation != s.Generation {
		known.generation, known.rewrites = s.Generation, nil
	}
	known.version, known.metVerdict = "", condition.Verdict{}
	if obj.GetUID() != "" { // The fake client has none, and starts each object at version 1.
		known.version = obj.GetResourceVersion()
	}
	verdict, err := s.Judge.Judge(ctx, obj)
	if err != nil {
		return Outcome{}, err
	}
	if verdict.State == condition.Met && s.Readiness.isBuiltIn() {
		known.metVerdict = verdict
	}
	if known.rewrites.isInLoop() {
		verdict = Pending(known.rewrites.cause)
		o.addEffects(Effects{WakeAt: known.rewrites.nextAllowed()})
	}
	return Outcome{Verdict: verdict, Applied: inventory.ItemOf(obj)}, nil
}

// watchForeign has the owner woken by an object that is in the way, if the view has no events for it.
func (o *Object) watchForeign(ctx context.Context) {
	s := o.step
	inView := s.View.Get(o.Key)
	if s.Watcher == nil || !s.View.IsWatched() || inView != nil && !s.IsLeftByEarlierOwner(inView) {
		return
	}
	o.memory.isForeign = true
	// It may have gone before the watch began. If it only cannot be watched, the timer stands in.
	if _, err := o.watchMetadata(ctx); apierrors.IsNotFound(err) {
		o.addEffects(Effects{WakeAt: s.After(firstDelay)})
	}
}

// repeatObjection says from its watched metadata, with no request, why a foreign object is still in the way, if it is.
func (o *Object) repeatObjection(ctx context.Context) *Outcome {
	seen, err := o.watchMetadata(ctx)
	switch {
	case err != nil:
		return nil
	case seen.DeletionTimestamp != nil:
		return &Outcome{Verdict: isTerminating}
	}
	objection, _ := objectionTo(ctx, o.step, seen, o.memory.uid) // An error comes again once the object is read.
	return objection
}

func (o *Object) watchMetadata(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
	o.addEffects(Effects{WakeAt: o.step.After(RecheckLater)}) // Nothing watches another owner that the object names.
	seen := &metav1.PartialObjectMetadata{}
	seen.SetGroupVersionKind(o.step.Kind.GVK)
	return seen, o.step.Watcher.Get(ctx, o.Key, seen)
}

// withoutSecrets takes a Secret's values out of a refusal.
func (o *Object) withoutSecrets(ctx context.Context, live client.Object, outcome Outcome, err error) (Outcome, error) {
	s := o.step
	if !s.Kind.Is(kinds.Secret) {
		return outcome, err
	}
	if live == nil && err != nil { // Admission may have quoted one that the view lacks.
		live, _ = s.View.Read(ctx, o.Key)
	}
	desired, renderErr := kinds.Render(s.Kind, o.unrendered)
	if renderErr != nil {
		return Outcome{}, renderErr
	}
	outcome.Verdict.Message = write.Redact(outcome.Verdict.Message, desired, live)
	return outcome, write.WithoutSecrets(s.Kind, err, desired, live)
}

// keepEffects adds those of an outcome, which may be nil, to the object's, and passes the outcome on.
func (o *Object) keepEffects(outcome *Outcome, err error) (Outcome, error) {
	if outcome == nil {
		return Outcome{}, err
	}
	if outcome.Effects != nil {
		o.addEffects(*outcome.Effects)
	}
	return *outcome, err
}

func (o *Object) addEffects(effects Effects) {
	o.effects = cmp.Or(o.effects, &Effects{})
	o.effects.Add(effects)
}

func versionOf(obj client.Object) string {
	if obj == nil {
		return ""
	}
	return obj.GetResourceVersion()
}
