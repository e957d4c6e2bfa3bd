package main

import (
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/examples/internal/demo"
	v1 "github.com/kubewait/kubewait/examples/webapp/api/v1"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// A history orders changes by etcd's revision. The timeline cannot: it has a watch for each kind.
type history struct {
	mu      sync.Mutex
	changes map[int]string
}

func (h *history) follow(t *testing.T, s *demo.Stage, name string, kind client.Object) {
	note := func(what string, changed any) {
		// An informer that has listed again reports a deletion that it missed in a wrapper.
		missed, isMissed := changed.(toolscache.DeletedFinalStateUnknown)
		if isMissed {
			changed = missed.Obj
		}
		obj, isObject := changed.(client.Object)
		if !assert.True(t, isObject, "%s %s: %v", name, what, changed) {
			return
		}
		if job, ok := obj.(*batchv1.Job); ok {
			assert.Equal(t, "shop.db.example:5432", job.Spec.Template.Spec.Containers[0].Env[0].Value)
		}
		revision, err := strconv.Atoi(obj.GetResourceVersion())
		assert.NoError(t, err)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.changes[revision] = name + " " + what
	}
	informer, err := s.Manager.GetCache().GetInformer(t.Context(), kind, cache.BlockUntilSynced(false))
	require.NoError(t, err)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { note("created", obj) },
		DeleteFunc: func(obj any) { note("deleted", obj) },
		UpdateFunc: func(before, after any) {
			if web, ok := after.(*appsv1.Deployment); ok && web.DeletionTimestamp == nil && web.Generation != before.(client.Object).GetGeneration() {
				note("changed", web)
			}
		},
	})
	require.NoError(t, err)
}

func (h *history) inOrder() (changes []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, revision := range slices.Sorted(maps.Keys(h.changes)) {
		changes = append(changes, h.changes[revision])
	}
	return changes
}

// playAndCheck runs the example under its generated role, and returns its timeline.
func playAndCheck(t *testing.T) string {
	example, h := webapp, history{changes: map[int]string{}}
	example.Play = func(ctx context.Context, s *demo.Stage) error {
		for name, kind := range map[string]client.Object{
			"App": &v1.App{}, "Job": &batchv1.Job{}, "Deployment": &appsv1.Deployment{}, "Service": &corev1.Service{}, "Ingress": &networkingv1.Ingress{},
		} {
			h.follow(t, s, name, kind)
		}
		if err := play(ctx, s); err != nil {
			return err
		}
		testbed.Eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, []string{
				"App created", "Job created", "Deployment created", "Service created", "Ingress created",
				"Job deleted", "Job created", "Deployment changed",
				"Ingress deleted",
				"Service deleted", "Deployment deleted", "Job deleted", "App deleted",
			}, h.inOrder())
		})
		return s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: "shop-login"}, &corev1.Secret{})
	}

	var out strings.Builder
	require.NoError(t, example.Run(t.Context(), &out, ""), &out)

	assert.Regexp(t, strings.Join([]string{
		`Credentials +False +Waiting`, `Creating the Secret`, `starts to provision`, `Database +True +Met`, `Ready +True +Met`,
		`Upgrading`, `Migration +False +Waiting`, `Ready +True +Met`,
		`Deleting the App`, `starts to delete the database`, `The App is gone`,
	}, `(?s:.*)`), out.String())
	assert.NotContains(t, out.String(), "only-for-the-demo")
	return out.String()
}

// The newcomer stage of .ci/run also runs this without kube-controller-manager.
func TestRunsUnderItsGeneratedRole(t *testing.T) {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	t.Parallel()
	if strings.Contains(playAndCheck(t), "the workloads' status is simulated") {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI needs kube-controller-manager")
	}
}

func TestTheManualHasTheCurrentDiagram(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, clientgoscheme.AddToScheme(scheme))
	flow, err := newWorkflow(waitfor.NewForClient(fake.NewClientBuilder().WithScheme(scheme).Build(), "app"), "")
	require.NoError(t, err)
	manual, err := os.ReadFile("../../docs/workflows.md")
	require.NoError(t, err)
	assert.Contains(t, string(manual), "```mermaid\n"+flow.Mermaid()+"```\n")
}
