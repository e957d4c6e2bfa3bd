package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Discovery alone cannot prove that a kind is not installed: an API server that is
// starting, or whose aggregated API is down, leaves kinds out. So this file also reads
// the kind's CRD and APIService.

var (
	crdKind = schema.GroupVersionKind{
		Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition",
	}
	apiServiceKind = schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
)

// evidence is what is known of a kind that discovery does not list in the wanted version.
type evidence struct {
	builtIn, groupVersionListed, otherVersionListed bool
	// crdServes is set if the kind's CRD serves the wanted version.
	hasCRD, crdServes bool
	// aggregated is set if the APIService of the group and version names another server.
	hasAPIService, aggregated bool
	// unread is set if the CRD or the APIService may not be read.
	unread bool
}

// absence is why discovery does not list a kind.
type absence int

const (
	// unavailable is for a kind that should be served, as while an API server starts.
	unavailable absence = iota
	// notServed is for a kind that is installed, but not served in the wanted version.
	notServed
	// notInstalled is for a kind that is proven not to exist.
	notInstalled
	// notInstalledUnproven is for a kind of which only discovery says so.
	notInstalledUnproven
)

// absence concludes from the evidence why the kind is missing.
func (e evidence) absence() absence {
	// The APIService of a custom group outlasts its last CRD for a moment.
	groupVersionIsDue := e.aggregated || e.hasAPIService && e.builtIn
	switch {
	case e.crdServes, groupVersionIsDue && !e.groupVersionListed:
		return unavailable
	case e.hasCRD, e.otherVersionListed:
		return notServed
	case e.builtIn && e.groupVersionListed:
		return notInstalled
	case e.unread, e.aggregated:
		return notInstalledUnproven
	}
	return notInstalled
}

// whyMissing returns the error for a kind that discovery does not list, and remembers it if the kind is not
// installed or not served. It never returns nil.
func (c *Client) whyMissing(ctx context.Context, gvk schema.GroupVersionKind, listed discovered) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	others, err := c.otherVersions(ctx, gvk)
	if err != nil {
		return err
	}
	e := evidence{
		builtIn: isBuiltIn(gvk.Group), groupVersionListed: listed.groupVersion, otherVersionListed: len(others) > 0,
	}
	if !e.builtIn || !e.groupVersionListed {
		crd, crdErr := c.findCRD(ctx, gvk)
		service, serviceErr := c.findAPIService(ctx, gvk)
		e.hasCRD, e.crdServes, e.hasAPIService, e.aggregated = crd.exists, crd.serves, service.exists, service.aggregated
		for _, err := range []error{crdErr, serviceErr} {
			if err != nil && !apierrors.IsForbidden(err) && c.cluster != nil {
				return unavailableError(gvk, err.Error())
			}
			e.unread = e.unread || err != nil
		}
	}
	absence := e.absence()
	if absence == unavailable {
		return unavailableError(gvk, "discovery lacks it, though its CRD or APIService exists")
	}
	var missing error
	c.kinds.update(gvk, func(k *knownKind) {
		k.missingAt = time.Now()
		if k.missing == nil {
			k.missingSince = k.missingAt
		}
		retryIn := recheckIn(k.missingSince)
		if absence == notServed {
			k.missing = &NotServedError{GVK: gvk, Served: others, RetryIn: retryIn}
		} else {
			noMatch := meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}}
			k.missing = &NotInstalledError{
				NoKindMatchError: noMatch, RetryIn: retryIn, Unproven: absence == notInstalledUnproven,
			}
		}
		missing = k.missing
	})
	return missing
}

// crdState says whether a kind has a CRD, and whether that serves the wanted version.
type crdState struct{ exists, serves bool }

// findCRD looks the kind's CRD up by its name. If that had to be guessed and is not found,
// it goes through the CRDs of the group.
func (c *Client) findCRD(ctx context.Context, gvk schema.GroupVersionKind) (crdState, error) {
	if mapping := c.kinds.get(gvk).mapping; mapping != nil {
		return c.readCRD(ctx, mapping.Resource.GroupResource().String(), gvk)
	}
	guess, _ := meta.UnsafeGuessKindToResource(gvk)
	if crd, err := c.readCRD(ctx, guess.GroupResource().String(), gvk); crd.exists || err != nil {
		return crd, err
	}
	all := WithKind(&metav1.PartialObjectMetadataList{}, crdKind)
	if err := c.reader.List(ctx, all); err != nil {
		return crdState{}, err
	}
	for i := range all.Items {
		name := all.Items[i].Name
		if _, group, _ := strings.Cut(name, "."); group != gvk.Group {
			continue
		}
		if crd, err := c.readCRD(ctx, name, gvk); crd.exists || err != nil {
			return crd, err
		}
	}
	return crdState{}, nil
}

// readCRD reads the named CRD. One that defines another kind counts as not existing.
func (c *Client) readCRD(ctx context.Context, name string, gvk schema.GroupVersionKind) (crdState, error) {
	type version struct {
		Name   string `json:"name"`
		Served bool   `json:"served"`
	}
	var spec struct {
		Names    metav1.TypeMeta `json:"names"`
		Versions []version       `json:"versions"`
	}
	if found, err := c.readSpec(ctx, crdKind, name, &spec); !found || spec.Names.Kind != gvk.Kind {
		return crdState{}, err
	}
	return crdState{exists: true, serves: slices.Contains(spec.Versions, version{gvk.Version, true})}, nil
}

// apiServiceState says whether a group and version have an APIService, and whether that names another server.
type apiServiceState struct{ exists, aggregated bool }

func (c *Client) findAPIService(ctx context.Context, gvk schema.GroupVersionKind) (apiServiceState, error) {
	var spec struct {
		Service *struct{} `json:"service"`
	}
	exists, err := c.readSpec(ctx, apiServiceKind, gvk.Version+"."+gvk.Group, &spec)
	return apiServiceState{exists: exists, aggregated: spec.Service != nil}, err
}

// readSpec decodes the spec of a cluster-scoped object into spec, a pointer to a struct. It is for kinds whose Go
// types are not linked here.
func (c *Client) readSpec(
	ctx context.Context, gvk schema.GroupVersionKind, name string, spec any,
) (found bool, err error) {
	obj := WithKind(&unstructured.Unstructured{}, gvk)
	switch err := c.reader.Get(ctx, client.ObjectKey{Name: name}, obj); {
	case apierrors.IsNotFound(err) && !isMissingResource(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("reading %s %s: %w", gvk.Kind, name, err)
	}
	content, _ := obj.Object["spec"].(map[string]any)
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, spec)
	return err == nil, err
}

// isBuiltIn reports whether Kubernetes itself serves a group. No CRD can have a group with no dot.
func isBuiltIn(group string) bool {
	name, isOfficial := strings.CutSuffix(group, ".k8s.io")
	return !strings.Contains(group, ".") || isOfficial && slices.Contains(builtInGroups, name)
}

var builtInGroups = []string{
	"admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates",
	"coordination", "discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization",
	"resource", "scheduling", "storage",
}
