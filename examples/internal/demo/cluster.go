package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crenvtest "sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubewait/kubewait/test/envtest"
)

// cluster says how the story's user and the operator each connect.
type cluster struct{ user, operator *rest.Config }

// embed starts a control plane on which the operator has only its generated role.
func (s *Stage) embed(ctx context.Context, e Example, m manifests, scheme *runtime.Scheme) (c cluster, err error) {
	s.timeline.note("Starting etcd and kube-apiserver on loopback.")
	plane, err := envtest.Start(ctx, envtest.Options{CRDs: m.crds, ControllerManager: e.Workloads, PodFate: e.PodFate})
	if errors.Is(err, envtest.ErrNoControllerManager) && !e.NoSimulation {
		s.timeline.note("kube-controller-manager is not installed, so the workloads' status is simulated.")
		s.Simulate = true
		plane, err = envtest.Start(ctx, envtest.Options{CRDs: m.crds})
	}
	if err != nil {
		return c, err
	}
	s.undo = append(s.undo, func(context.Context) error { return plane.Stop() })

	c.user = plane.Config()
	if s.Client, err = client.New(c.user, client.Options{Scheme: scheme}); err != nil {
		return c, err
	}
	if c.operator, err = plane.UserConfig(e.Name); err != nil {
		return c, err
	}
	return c, s.grant(ctx, e.Name, &m.role)
}

// grant binds the role to the user, and returns once that is in force.
func (s *Stage) grant(ctx context.Context, user string, role *rbacv1.ClusterRole) error {
	if err := errors.Join(s.Client.Create(ctx, role), s.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	})); err != nil {
		return err
	}
	rule := role.Rules[0]
	return poll(ctx, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0],
			},
		}}
		err := s.Client.Create(ctx, review)
		return review.Status.Allowed, err
	})
}

// borrow uses the cluster of one file. It removes the CRDs afterwards only if it installed them.
func (s *Stage) borrow(ctx context.Context, kubeconfig string, m manifests, scheme *runtime.Scheme) (cluster, error) {
	cfg, err := loadKubeconfig(kubeconfig)
	if err != nil {
		return cluster{}, fmt.Errorf("--kubeconfig: %w", err)
	}
	s.timeline.note(fmt.Sprintf("Using namespace %s at %s.", s.Namespace, cfg.Host))
	if s.Client, err = client.New(cfg, client.Options{Scheme: scheme}); err != nil {
		return cluster{}, err
	}
	for _, crd := range m.crds {
		if err := s.create(ctx, crd); err != nil && !apierrors.IsAlreadyExists(err) {
			return cluster{}, fmt.Errorf("installing CRD %s: %w", crd.Name, err)
		}
		if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
			s.beforeOperatorStops = append(s.beforeOperatorStops, func(ctx context.Context) error { return s.drain(ctx, crd) })
		}
	}
	err = crenvtest.WaitForCRDs(cfg, m.crds, crenvtest.CRDInstallOptions{PollInterval: 100 * time.Millisecond, MaxTime: time.Minute})
	return cluster{user: cfg, operator: cfg}, err
}

// loadKubeconfig avoids clientcmd's deferred loader, which falls back to the
// cluster that the process runs in.
func loadKubeconfig(path string) (*rest.Config, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	if file.CurrentContext == "" {
		return nil, fmt.Errorf("%s has no current context: choose one with kubectl config use-context", path)
	}
	cfg, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, err
	}
	cfg.QPS = -1
	return cfg, nil
}

// drain deletes the namespace's objects of one kind, and returns once they are gone.
func (s *Stage) drain(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	gvk := schema.GroupVersionKind{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Kind: crd.Spec.Names.Kind}
	kind, left := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	kind.SetGroupVersionKind(gvk)
	left.SetGroupVersionKind(gvk)
	if err := s.Client.DeleteAllOf(ctx, kind, client.InNamespace(s.Namespace)); err != nil {
		return err
	}
	if err := poll(ctx, func(ctx context.Context) (bool, error) {
		err := s.Client.List(ctx, left, client.InNamespace(s.Namespace))
		return len(left.Items) == 0, err
	}); err != nil {
		return fmt.Errorf("deleting the %s in namespace %s: %w", crd.Spec.Names.Plural, s.Namespace, err)
	}
	return nil
}
