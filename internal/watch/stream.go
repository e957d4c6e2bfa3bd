package watch

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

const (
	// minWatchTime is when the API server is asked to end a watch, as an informer asks. Only then
	// does it look at RBAC again.
	minWatchTime = 5 * time.Minute
	// The pause before a broken watch is resumed doubles between these.
	minReconnect, maxReconnect = 100 * time.Millisecond, 10 * time.Second
	// idleSweeps is how many sweeps a stream outlasts its last answer by.
	idleSweeps = 3
)

// scope is a part of a kind that RBAC can grant. The zero value is the whole.
type scope struct{ namespace, name string }

// widestFirst lists the scopes that hold s. It may repeat one.
func (s scope) widestFirst() [3]scope { return [3]scope{{}, {namespace: s.namespace}, s} }

// fields returns nil for a scope with no name.
func (s scope) fields() fields.Selector {
	if s.name == "" {
		return nil
	}
	return fields.OneTermEqualSelector(metav1.ObjectNameField, s.name)
}

func (s scope) fieldsText() string { return cmp.Or(s.fields(), fields.Everything()).String() }

type streamKey struct {
	scope
	// isGuard is set for a stream that asks for no events. It only shows that the kind can be watched.
	isGuard bool
}

// stream is the direct source's watch of the metadata within a scope. Unlike an informer it lists
// nothing and stores nothing: an annotation can hold a whole Secret. The index's lock guards it.
type stream struct {
	streamKey
	kind *kind
	// refusal is the error for the whole kind, if the scope is narrower.
	refusal error
	cancel  context.CancelFunc

	// version is that of the latest event. Only the stream's goroutine sets it.
	version string
	answers map[target]*answer
	// selections has their answers by their selectors, and by the names of their corrections.
	selections slots[*answer]
	// listing has the selections that are being listed, and so do not know their members.
	listing map[*answer]bool
	// awaitingCache has the changes of members that the informer is left to report, and
	// deletedMeanwhile the versions at which objects were deleted while there are any.
	awaitingCache    []memberChange
	deletedMeanwhile recentVersions
	idleFor          int
	isClosed         bool
}

// openStream returns the widest stream that RBAC allows and that covers the scope.
func (k *kind) openStream(ctx context.Context, within scope, isGuard bool) (s *stream, err error) {
	if !k.isNamespaced {
		within.namespace = ""
	}
	if s = k.findStream(within, isGuard); s != nil {
		return s, nil
	}
	err = k.index.inTurn(ctx, &k.startingStream, func(ctx context.Context) error {
		if s = k.findStream(within, isGuard); s != nil {
			return nil
		}
		var refusal error
		scopes := within.widestFirst()
		for i, tried := range scopes {
			if i > 0 && tried == scopes[i-1] {
				continue
			}
			var err error
			if s, err = k.startStream(ctx, streamKey{tried, isGuard}, refusal); !apierrors.IsForbidden(err) {
				return err
			}
			refusal = cmp.Or(refusal, err)
		}
		return refusal
	})
	return s, err
}

func (k *kind) findStream(within scope, isGuard bool) *stream {
	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	for _, wider := range within.widestFirst() {
		if s := k.streams[streamKey{wider, isGuard}]; s != nil {
			s.idleFor = 0
			return s
		}
	}
	return nil
}

func (k *kind) startStream(ctx context.Context, key streamKey, refusal error) (s *stream, err error) {
	s = &stream{streamKey: key, kind: k, refusal: refusal, answers: map[target]*answer{}, selections: slots[*answer]{}, listing: map[*answer]bool{}}
	if s.version, err = k.client.CurrentVersion(ctx, k.gvk, key.namespace, key.fieldsText()); err != nil {
		return nil, err
	}
	var running context.Context
	running, s.cancel = context.WithCancel(k.lifetime)
	started := make(chan error, 1)
	go s.run(running, started)
	select {
	case err = <-started:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	if err == nil && s.isClosed {
		err = errCannotResume
	}
	if err != nil {
		s.cancel()
		return nil, err
	}
	k.streams[key] = s
	return s, nil
}

var errCannotResume = errors.New("the watch has ended, and cannot be resumed")

// isLasting reports whether trying the same again would not help.
func isLasting(err error) bool {
	_, isSetup := errors.AsType[*kube.SetupError](err)
	return isSetup || kube.IsMissingKind(err) || errors.Is(err, errCannotResume)
}

// run watches until that cannot go on. It then wakes the owners, whose reads start another
// stream or learn why they cannot. started gets the outcome of the first request.
func (s *stream) run(ctx context.Context, started chan<- error) {
	k := s.kind
	for pause := minReconnect; ; pause = min(2*pause, maxReconnect) {
		began := time.Now()
		err := s.watch(ctx, started)
		if started = nil; time.Since(began) > maxReconnect {
			pause = minReconnect
		}
		if !sleep(ctx, pause) {
			return
		}
		isExpired := apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
		if hasBroken := time.Since(began) < minWatchTime; isExpired || hasBroken && !isLasting(err) {
			err = s.prepareToResume(ctx, isExpired)
		}
		if isLasting(err) {
			break
		}
	}
	k.index.mu.Lock()
	s.close()
	k.index.mu.Unlock()
	if s.isGuard {
		k.index.reset(k)
	}
}

// prepareToResume returns errCannotResume if events have been lost. That is also so if etcd was
// restored from a snapshot: a watch from a version that it has yet to reach would be silent.
func (s *stream) prepareToResume(ctx context.Context, isExpired bool) error {
	for {
		current, err := s.kind.client.CurrentVersion(ctx, s.kind.gvk, s.namespace, s.fieldsText())
		switch {
		case err == nil && s.isGuard: // It has no events to lose.
			s.version = current
		case err == nil && (isExpired || Older(current, s.version)):
			return errCannotResume
		}
		if err == nil || isLasting(err) || !sleep(ctx, wait.Jitter(time.Second, 1)) {
			return err
		}
	}
}

// watch makes one request, and takes in its events. started may be nil.
func (s *stream) watch(ctx context.Context, started chan<- error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := metav1.ListOptions{
		FieldSelector: s.fieldsText(), ResourceVersion: s.version, AllowWatchBookmarks: true,
		TimeoutSeconds: new(int64(wait.Jitter(minWatchTime, 1).Seconds())),
	}
	if s.isGuard {
		options.FieldSelector = scope{name: cmp.Or(s.name, "-")}.fieldsText()
	}
	events, err := s.kind.client.WatchMetadata(ctx, s.kind.gvk, s.namespace, options)
	if started != nil {
		started <- err
	}
	if err != nil {
		return err
	}
	defer events.Stop()
	for e := range events.ResultChan() {
		obj, ok := e.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return apierrors.FromObject(e.Object)
		}
		s.take(e.Type, obj)
	}
	return nil
}

func (s *stream) take(what apiwatch.EventType, obj *metav1.PartialObjectMetadata) {
	s.kind.index.mu.Lock()
	defer s.kind.index.mu.Unlock()
	if s.version = obj.ResourceVersion; what == apiwatch.Bookmark {
		return
	}
	if a := s.answers[target{obj.Namespace, obj.Name}]; a != nil {
		a.objectChanged(obj.ResourceVersion, what == apiwatch.Deleted)
	}
	s.toSelections(metadataEvent{client.ObjectKeyFromObject(obj), obj.ResourceVersion, obj.Labels, what})
}

func (s *stream) sweep() {
	s.deletedMeanwhile.sweep()
	for _, a := range s.answers {
		a.sweep()
	}
	if s.idleFor++; len(s.answers) > 0 || s.isGuard {
		s.idleFor = 0
	} else if s.idleFor > idleSweeps {
		s.close()
	}
}

// close wakes those who follow an answer. They go on to the same answer of the next stream.
func (s *stream) close() {
	if s.kind.streams[s.streamKey] == s {
		delete(s.kind.streams, s.streamKey)
	}
	s.isClosed = true
	s.cancel()
	for _, a := range s.answers {
		a.forgetContent()
		for in := range a.followers {
			in.tracker.loseTrack()
			s.kind.index.fire(in)
		}
	}
}
