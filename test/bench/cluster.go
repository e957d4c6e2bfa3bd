package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

const (
	workers = 10
	// patience bounds a wait for something that must happen.
	patience = 15 * time.Minute
)

// A process stands for one operator: a manager with a cache and a connection of its own.
type process struct {
	manager.Manager
	*traffic
	stop func() error
}

// startProcess caches the namespaces, or the whole cluster if there are none. Of all kinds
// but the owners', it caches only what has the labels in selected.
func startProcess(ctx context.Context, namespaces []string, selected labels.Set, setUp func(manager.Manager) error) (*process, error) {
	// The connection outlives the process by minutes, so it must not refer to it.
	counts := &traffic{}
	p := &process{traffic: counts}
	cfg := testbed.Config()
	cfg.Dial = (&net.Dialer{}).DialContext
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next, counts} })
	options := manager.Options{
		Scheme:     testbed.Scheme,
		Cache:      cache.Options{DefaultTransform: slimMetadata},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: workers},
	}
	if selected != nil {
		options.Cache.DefaultLabelSelector = selected.AsSelector()
		options.Cache.ByObject = map[client.Object]cache.ByObject{&ownerv1.Owner{}: {Label: labels.Everything()}}
	}
	if len(namespaces) > 0 {
		options.Cache.DefaultNamespaces = map[string]cache.Config{}
	}
	for _, namespace := range namespaces {
		options.Cache.DefaultNamespaces[namespace] = cache.Config{}
	}
	var err error
	if p.Manager, err = manager.New(cfg, options); err != nil {
		return nil, err
	}
	if err := setUp(p.Manager); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- p.Start(ctx)
	}()
	p.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	if !p.GetCache().WaitForCacheSync(ctx) {
		return nil, errors.Join(errors.New("the cache did not start"), p.stop())
	}
	return p, nil
}

// stopInto is for defer.
func (p *process) stopInto(err *error) { *err = errors.Join(*err, p.stop()) }

func newNamespace(ctx context.Context) (string, error) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}
	err := testbed.Client().Create(ctx, ns)
	return ns.Name, err
}

func ownerName(i int) string   { return "owner-" + strconv.Itoa(i) }
func subjectName(i int) string { return "subject-" + strconv.Itoa(i) }

// numberOf undoes ownerName and subjectName.
func numberOf(name string) int {
	_, digits, _ := strings.Cut(name, "-")
	i, _ := strconv.Atoi(digits)
	return i
}

func createOwner(ctx context.Context, namespace string, i int) (*ownerv1.Owner, error) {
	owner := &ownerv1.Owner{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ownerName(i)},
		Spec:       ownerv1.OwnerSpec{Target: subjectName(i)},
	}
	return owner, testbed.Client().Create(ctx, owner)
}

// inParallel calls f with each number below n.
func inParallel(ctx context.Context, n int, f func(context.Context, int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return f(running, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// eventually repeats try until it returns nil.
func eventually(ctx context.Context, try func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("gave up waiting: %w", errors.Join(err, last))
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
