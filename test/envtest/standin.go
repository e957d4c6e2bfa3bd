package envtest

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	storagev1client "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// roundInterval separates the stand-ins' rounds when no event prompts one.
const roundInterval = 100 * time.Millisecond

// standIns play the parts of a cluster that the control plane lacks: the
// scheduler, a kubelet and a storage driver. They work in rounds, each of which
// takes every Pod, claim and volume one step on.
type standIns struct {
	kubelet               kubelet
	provisioner           provisioner
	pods, claims, volumes cache.Store
	changed               chan struct{}
	// pollFates is set when a Pod's fate may change with no event.
	pollFates bool
}

func startStandIns(ctx context.Context, cfg *rest.Config, fate func(*corev1.Pod) Fate) (stop func(), err error) {
	core, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	storage, err := storagev1client.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	if _, err := core.Nodes().Create(ctx, readyNode(), metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("creating the Node: %w", err)
	}
	if _, err := storage.StorageClasses().Create(ctx, defaultStorageClass(), metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("creating the StorageClass: %w", err)
	}

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &standIns{changed: make(chan struct{}, 1), pollFates: fate != nil}
	if fate == nil {
		fate = defaultFate
	}
	s.pods = s.watch(ctx, core, "pods", &corev1.Pod{})
	s.claims = s.watch(ctx, core, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{})
	s.volumes = s.watch(ctx, core, "persistentvolumes", &corev1.PersistentVolume{})
	s.kubelet = kubelet{core: core, fate: fate, claims: s.claims}
	s.provisioner = provisioner{core: core, volumes: s.volumes}
	var running sync.WaitGroup
	running.Go(func() { s.run(ctx) })
	return func() { cancel(); running.Wait() }, nil
}

// watch returns a store of the resource's objects. Each change to one prompts a round.
func (s *standIns) watch(ctx context.Context, core corev1client.CoreV1Interface, resource string, kind runtime.Object) cache.Store {
	prompt := func(any) {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(core.RESTClient(), resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: prompt, UpdateFunc: func(_, obj any) { prompt(obj) }},
	})
	// Not waited for: a reflector that is backing off may take a while to notice.
	go informer.RunWithContext(ctx)
	return store
}

func (s *standIns) run(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-again:
		}
		// A conflict, or a server that is restarting, is put right in the next round.
		failed := s.round(ctx)
		again = nil
		if failed || s.pollFates {
			again = time.After(roundInterval)
		}
	}
}

// round reports whether any request failed.
func (s *standIns) round(ctx context.Context) (failed bool) {
	note := func(err error) { failed = failed || err != nil }
	for _, claim := range s.claims.List() {
		note(s.provisioner.advanceClaim(ctx, claim.(*corev1.PersistentVolumeClaim)))
	}
	for _, volume := range s.volumes.List() {
		note(s.provisioner.deleteIfReleased(ctx, volume.(*corev1.PersistentVolume)))
	}
	for _, pod := range s.pods.List() {
		note(s.kubelet.advance(ctx, pod.(*corev1.Pod).DeepCopy()))
	}
	return failed
}
