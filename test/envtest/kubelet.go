package envtest

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	nodeName     = "envtest"
	fateInterval = 100 * time.Millisecond
)

// kubelet stands in for the scheduler and for the kubelet of the only Node.
type kubelet struct {
	core corev1client.CoreV1Interface
	fate func(*corev1.Pod) Fate
}

func startKubelet(ctx context.Context, cfg *rest.Config, fate func(*corev1.Pod) Fate) (stop func(), err error) {
	core, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return nil, err
	}
	if _, err := core.Nodes().Create(ctx, readyNode(), metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("creating the Node: %w", err)
	}
	if fate == nil {
		fate = defaultFate
	}
	k := kubelet{core: core, fate: fate}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { k.run(ctx) })
	return func() { cancel(); running.Wait() }, nil
}

func readyNode() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   nodeName,
			Labels: map[string]string{corev1.LabelHostname: nodeName, corev1.LabelOSStable: "linux"},
		},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"},
		}},
	}
}

func (k kubelet) run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	wake := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	pods, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(k.core.RESTClient(), "pods", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, pod any) { wake(pod) }},
	})
	// Not waited for: a reflector that is backing off may take a while to notice.
	go informer.RunWithContext(ctx)

	ticker := time.NewTicker(fateInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
		}
		for _, pod := range pods.List() {
			// A conflict, or a server that is restarting, is put right in the next round.
			_ = k.advance(ctx, pod.(*corev1.Pod).DeepCopy())
		}
	}
}

// advance takes a Pod one step on.
func (k kubelet) advance(ctx context.Context, pod *corev1.Pod) error {
	pods := k.core.Pods(pod.Namespace)
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	var fate Fate
	switch {
	case pod.DeletionTimestamp != nil && finished:
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
			return nil // only finalizers hold it
		}
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case finished:
		return nil
	case pod.DeletionTimestamp != nil:
		fate = PodFailed // its containers are killed
	case pod.Spec.NodeName == "":
		if len(pod.Spec.SchedulingGates) > 0 {
			return nil
		}
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
		}, metav1.CreateOptions{})
	default:
		fate = k.fate(pod.DeepCopy())
	}
	if !fate.apply(pod) {
		return nil
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}
