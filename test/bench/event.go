package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/watch"
)

const (
	// burst is how many events are timed at once.
	burst = 1000
	// busy objects are few enough for their entries to stay in the CPU's caches,
	// which leaves the work that an event takes without its waits for memory.
	busy = 100
)

// A registration arms an owner for changes to obj.
type registration func(*watch.Index, *watch.Subscriber, *watch.Kind, client.Object)

func byName(index *watch.Index, owner *watch.Subscriber, kind *watch.Kind, obj client.Object) {
	index.WatchName(owner, kind, client.ObjectKeyFromObject(obj), "")
}

func bySelector(index *watch.Index, owner *watch.Subscriber, kind *watch.Kind, obj client.Object) {
	index.WatchSelector(owner, kind, obj.GetNamespace(), labels.SelectorFromValidatedSet(obj.GetLabels()))
}

// measureEvent times the index alone: from an informer's event to the call that would enqueue the owner.
func measureEvent(ctx context.Context, s *settings, t *table) error {
	// An event allocates nothing, so any collection would be of the set-up's garbage.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for _, way := range []struct {
		name     string
		register registration
	}{{"name", byName}, {"selector", bySelector}} {
		base := s.registered[0]
		small := newRegistry(base, way.register)
		for _, size := range s.registered[1:] {
			runtime.GC()
			large := newRegistry(size, way.register)
			for _, spread := range []struct {
				name  string
				among int
			}{{"any object", size}, {fmt.Sprintf("one of %d busy objects", busy), busy}} {
				h := heading{
					work:   fmt.Sprintf("event on %s, %s waits by %s", spread.name, grouped(size), way.name),
					peer:   "itself at " + grouped(base),
					target: atMost(2),
				}
				if err := compareCPU(ctx, s, t, h, large.events(spread.among), small.events(spread.among)); err != nil {
					return err
				}
			}
		}
	}
	return measureBareMap(ctx, s, t)
}

// A registry is an index in which each owner waits on a Pod of its own.
type registry struct {
	index    *watch.Index
	kind     watch.Kind
	register registration
	owners   []watch.Subscriber
	woken    int
	// fired holds the Pods of the last burst, by owner.
	fired map[int]client.Object
}

func newRegistry(size int, register registration) *registry {
	r := &registry{register: register, owners: make([]watch.Subscriber, size), fired: map[int]client.Object{}}
	r.index = watch.NewIndex(func(client.ObjectKey) { r.woken++ })
	pod := newPod()
	for i := range r.owners {
		r.owners[i].Key = client.ObjectKey{Namespace: pod.Namespace, Name: ownerName(i)}
		register(r.index, &r.owners[i], &r.kind, assignTo(pod, i))
	}
	return r
}

// newPod has one label that all Pods share, as selectors usually do.
func newPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app.kubernetes.io/name": "postgres"}}}
}

func assignTo(pod *corev1.Pod, owner int) *corev1.Pod {
	pod.Name = "db-" + strconv.Itoa(owner)
	pod.Labels["app.kubernetes.io/instance"] = pod.Name
	return pod
}

// events changes Pods in random order, drawn from the given number of them. Each
// owner is renewed after its event, so that only its reuse can bring it into the CPU's cache.
func (r *registry) events(among int) workload {
	order := rand.New(rand.NewPCG(1, 2)).Perm(len(r.owners))[:min(among, len(r.owners))]
	pods := make([]*corev1.Pod, min(burst, len(order)))
	for i := range pods {
		pods[i] = newPod()
	}
	next := 0
	return workload{
		per: len(pods),
		reset: func() {
			for owner, pod := range r.fired {
				r.register(r.index, &r.owners[owner], &r.kind, pod)
			}
			clear(r.fired)
			if next+len(pods) > len(order) {
				next = 0
			}
			for i, owner := range order[next : next+len(pods)] {
				r.fired[owner] = assignTo(pods[i], owner)
			}
			next += len(pods)
		},
		run: func() error {
			r.woken = 0
			for _, pod := range pods {
				r.index.Changed(&r.kind, pod)
			}
			if r.woken != len(pods) {
				return fmt.Errorf("%d events woke %d owners", len(pods), r.woken)
			}
			return nil
		},
	}
}
