package telemetry

import (
	"cmp"
	"context"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	recordutil "k8s.io/client-go/tools/record/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/text"
)

const (
	// backlog is how many Events may wait to be sent. More are dropped.
	backlog = 4096
	// The API server's limits on an Event's fields.
	maxNote  = 1024
	maxField = 128

	sendTimeout = 10 * time.Second
	// forbiddenPause is how long a namespace's Events are dropped after one was refused.
	forbiddenPause = time.Minute
)

// Events sends Kubernetes Events in order, off the reconcile's path, at best effort.
//
// It does not use client-go's broadcaster, which keeps every Event for six minutes
// to merge repeats and starts a goroutine for each. Transitions do not repeat.
type Events struct {
	api                  eventsclient.EventsV1Interface
	scheme               *runtime.Scheme
	controller, instance string
	pending              chan *eventsv1.Event
}

// NewEvents returns Events that are reported by the named controller.
func NewEvents(c cluster.Cluster, controller string) (*Events, error) {
	api, err := eventsclient.NewForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	if len(validation.IsQualifiedName(controller)) > 0 {
		controller = "kubewait"
	}
	host, _ := os.Hostname()
	return &Events{
		api:        api,
		scheme:     c.GetScheme(),
		controller: controller,
		instance:   text.Clip(controller+"-"+host, maxField),
		pending:    make(chan *eventsv1.Event, backlog),
	}, nil
}

// Record queues an Event about the named wait of owner. It never blocks, and does
// nothing on nil Events.
func (e *Events) Record(owner client.Object, eventType, reason, wait, message string) {
	if e == nil {
		return
	}
	gvk, err := apiutil.GVKForObject(owner, e.scheme)
	if err != nil {
		return
	}
	now := time.Now()
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name:      recordutil.GenerateEventName(owner.GetName(), now.UnixNano()),
			Namespace: cmp.Or(owner.GetNamespace(), metav1.NamespaceDefault),
		},
		EventTime:           metav1.NewMicroTime(now),
		ReportingController: e.controller,
		ReportingInstance:   e.instance,
		Type:                eventType,
		Reason:              reason,
		Action:              text.Clip(wait, maxField),
		Note:                text.Clip(wait+": "+message, maxNote),
		Regarding: corev1.ObjectReference{
			APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind,
			Namespace: owner.GetNamespace(), Name: owner.GetName(), UID: owner.GetUID(),
		},
	}
	select {
	case e.pending <- event:
	default:
	}
}

// Send delivers queued Events until ctx ends.
func (e *Events) Send(ctx context.Context) {
	// RBAC may differ by namespace, so a refusal silences only its own.
	refused := map[string]bool{}
	var refusedAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-e.pending:
			if time.Since(refusedAt) > forbiddenPause {
				clear(refused)
			}
			if refused[event.Namespace] {
				continue
			}
			switch err := e.create(ctx, event); {
			case err == nil, ctx.Err() != nil, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			case apierrors.IsForbidden(err):
				if len(refused) == 0 {
					refusedAt = time.Now()
					log.FromContext(ctx).Info("Events are dropped: grant the operator create on events.events.k8s.io",
						"controller", e.controller, "cause", err.Error())
				}
				refused[event.Namespace] = true
			default:
				log.FromContext(ctx).V(1).Info("An Event was dropped", "controller", e.controller, "cause", err.Error())
			}
		}
	}
}

func (e *Events) create(ctx context.Context, event *eventsv1.Event) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	_, err := e.api.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}
