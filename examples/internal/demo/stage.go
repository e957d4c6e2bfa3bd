package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubewait/kubewait/condition"
)

// Stage is a cluster with the example's CRDs and a namespace of its own.
type Stage struct {
	// Client acts for the user in the story. It is uncached.
	Client client.Client
	// Namespace is all that the operator's cache holds.
	Namespace string
	// Manager is the operator's. Add controllers, then call StartOperator.
	Manager manager.Manager
	// Simulate is set if Example.Workloads could not be granted. Then nothing
	// updates the status of workloads or collects garbage, unless Play does.
	Simulate bool

	user     *rest.Config
	timeline *timeline
	observer cache.Cache
	audit    audit
	// beforeOperatorStops are undo steps that need the operator, for its finalizers.
	beforeOperatorStops []func(context.Context) error
	undo                []func(context.Context) error
	broken              atomic.Bool
}

func (s *Stage) build(ctx context.Context, e Example, m manifests, kubeconfig string) error {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, e.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	var (
		c   cluster
		err error
	)
	if kubeconfig == "" {
		s.Namespace = "demo"
		c, err = s.embed(ctx, e, m, scheme)
	} else {
		s.Namespace = "kubewait-" + e.Name + "-" + rand.String(5)
		c, err = s.borrow(ctx, kubeconfig, m, scheme)
	}
	if err != nil {
		return err
	}
	if err := s.create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}); err != nil {
		return err
	}

	s.user = c.user
	if s.observer, err = cache.New(c.user, s.cacheOptions()); err != nil {
		return err
	}
	s.background(s.observer.Start)
	if !s.observer.WaitForCacheSync(ctx) {
		return context.Cause(ctx)
	}
	s.Manager, err = s.newManager(s.audit.wrap(c.operator))
	return err
}

func (s *Stage) cacheOptions() cache.Options {
	return cache.Options{Scheme: s.Client.Scheme(), DefaultNamespaces: map[string]cache.Config{s.Namespace: {}}}
}

func (s *Stage) newManager(server *rest.Config) (manager.Manager, error) {
	return manager.New(server, manager.Options{
		Scheme:     s.Client.Scheme(),
		Cache:      s.cacheOptions(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
}

// WithUsersRights replaces Manager with one that is not held to the example's role.
func (s *Stage) WithUsersRights() (err error) {
	s.Manager, err = s.newManager(s.user)
	return err
}

// StartOperator runs Manager until the example ends.
func (s *Stage) StartOperator() {
	s.background(s.Manager.Start)
	s.undo = append(s.undo, s.beforeOperatorStops...)
}

// background runs a task until the stage is struck. A signal does not stop it,
// because cleaning up may need it.
func (s *Stage) background(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		err := run(ctx)
		if err != nil {
			s.broken.Store(true)
		}
		done <- err
	}()
	s.undo = append(s.undo, func(context.Context) error { cancel(); return <-done })
}

// Say adds a line of narration to the timeline.
func (s *Stage) Say(format string, args ...any) {
	s.timeline.print("» " + fmt.Sprintf(format, args...))
}

// Print adds text to the timeline as it is.
func (s *Stage) Print(text fmt.Stringer) { s.timeline.note("\n" + text.String()) }

// Pause lets d pass, so that the timeline shows what happens meanwhile.
func (s *Stage) Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Await reads obj until it meets c, and the timeline has said so if it covers the kind.
func (s *Stage) Await(ctx context.Context, obj client.Object, c condition.Condition) error {
	gvk, err := s.Client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	var verdict condition.Verdict
	err = poll(ctx, func(ctx context.Context) (bool, error) {
		if s.broken.Load() {
			return false, errors.New("the operator has stopped")
		}
		if err := s.audit.err(); err != nil {
			return false, errors.New("the operator lacks a permission")
		}
		found := obj
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); client.IgnoreNotFound(err) != nil {
			return false, err
		} else if err != nil {
			found = nil
		}
		if verdict = c.Evaluate(found); verdict.State != condition.Met {
			return false, nil
		}
		shown, covered := s.timeline.shown(gvk.Kind, obj.GetName())
		return !covered || c.Evaluate(shown).State == condition.Met, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s %s (%s): %w", gvk.Kind, obj.GetName(), cmp.Or(verdict.Message, c.String()), cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, done)
}

// create makes an object that goes when the stage is struck.
func (s *Stage) create(ctx context.Context, obj client.Object) error {
	if err := s.Client.Create(ctx, obj); err != nil {
		return err
	}
	s.undo = append(s.undo, func(ctx context.Context) error {
		return client.IgnoreNotFound(s.Client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}))
	})
	return nil
}

// strike undoes everything, last first, even after a signal.
func (s *Stage) strike(ctx context.Context) error {
	s.timeline.end()
	var errs []error
	for _, undo := range slices.Backward(s.undo) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		errs = append(errs, undo(ctx))
		cancel()
	}
	return errors.Join(errs...)
}
