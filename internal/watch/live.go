package watch

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RequestTimeout keeps an API server that does not answer from holding a worker.
const RequestTimeout = 30 * time.Second

// Live reads from the API server. Its errors name the fix where there is one.
type Live struct {
	Reader client.Reader
	// Client supplies the scheme and the REST mapper.
	Client client.Client
}

// Get implements client.Reader.
func (l Live) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	gvk, err := GVK(obj, l.Client.Scheme())
	if err != nil {
		return err
	}
	if key.Namespace == "" {
		if namespaced, _ := l.Client.IsObjectNamespaced(obj); namespaced {
			return noNamespace(gvk, key)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	// Decoding into a used object would keep what the new version has dropped.
	fresh := Blank(obj)
	if err := l.Reader.Get(ctx, key, fresh, opts...); err != nil {
		return l.explain(err, obj, "get")
	}
	assign(obj, fresh)
	return nil
}

// List implements client.Reader.
func (l Live) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if _, err := GVK(list, l.Client.Scheme()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return l.explain(l.Reader.List(ctx, list, opts...), list, "list")
}

func (l Live) explain(err error, obj runtime.Object, verb string) error {
	_, isObject := obj.(client.Object)
	gvk, _ := GVK(obj, l.Client.Scheme())
	switch {
	case apierrors.IsForbidden(err):
		return forbidden(gvk, verb, err)
	case apierrors.IsNotFound(err) && !isObject: // Only a kind can be missing from a list.
		return notInstalled(gvk, time.Now())
	}
	return err
}
