package waittest

import (
	"cmp"
	"context"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	// restTime is how long an operator must have written nothing before its work is read.
	restTime = time.Second
	// convergenceTime is how long a difference may last. Kubernetes' own controllers may still be at work.
	convergenceTime = 5 * time.Second
)

// check fails the run if its state does not become that of the undisturbed runs.
func (b baseline) check(run *scenarioRun) {
	awaitRest(run)
	found := b.differences(readState(run))
	for deadline := time.Now().Add(convergenceTime); len(found) > 0 && time.Now().Before(deadline); {
		time.Sleep(restTime)
		awaitRest(run)
		found = b.differences(readState(run))
	}
	if len(found) == 0 {
		return
	}
	if unlisted := len(found) - listedActions; unlisted > 0 {
		found = append(found[:listedActions], fmt.Sprintf("and %d more", unlisted))
	}
	run.Errorf("waittest: the end state is not that of an undisturbed run; %s\n%s",
		cmp.Or(run.fault.whatHappened(), "this run was not disturbed either, so the scenario or the operator has a race"),
		strings.Join(found, "\n"))
}

// readSteadyState reads the state until it stays the same, or has had its time to.
func readSteadyState(run *scenarioRun) endState {
	state := readState(run)
	for deadline := time.Now().Add(convergenceTime); ; {
		time.Sleep(restTime / 2)
		awaitRest(run)
		previous := state
		state = readState(run)
		if reflect.DeepEqual(previous, state) || time.Now().After(deadline) {
			return state
		}
	}
}

// awaitRest returns once no operator has written for a while. One that never stops, say
// for a heartbeat, is read as it is: [Operator.Settles] is the test for that.
func awaitRest(run *scenarioRun) {
	const longestLag = lagUntilReconcile + lagAfterReconcile
	for _, o := range run.startedOperators() {
		deadline := time.Now().Add(longestLag + convergenceTime)
		for time.Now().Before(deadline) && (!o.isRunning() || o.activity.unchangedFor() < restTime) {
			time.Sleep(pollInterval)
		}
	}
}

func readState(run *scenarioRun) endState {
	var namespaces []string
	var objects []unstructured.Unstructured
	for _, o := range run.startedOperators() {
		ctx, cancel := context.WithTimeout(run.ctx, o.config.Timeout)
		listed, err := listNamespace(ctx, o.config.Server, o.Namespace)
		cancel()
		if err != nil {
			run.Fatalf("waittest: reading the end state: %v", err)
		}
		namespaces, objects = append(namespaces, o.Namespace), append(objects, listed...)
	}
	form := newNormalForm(namespaces, objects, run.ignored)
	state := stateOf(form, len(namespaces) > 1, objects)
	for _, outside := range run.outsideStates() {
		var content any
		value := outside.read()
		if hidden := structWithOnlyHiddenFields(reflect.TypeOf(value)); hidden != nil {
			run.Fatalf("waittest: Also(%q) would compare nothing of a %s: export the fields, or return a map", outside.name, hidden)
		}
		encoded, err := json.Marshal(value)
		if err == nil {
			err = utiljson.Unmarshal(encoded, &content)
		}
		if err != nil {
			run.Fatalf("waittest: Also(%q) needs a state that JSON can encode: %v", outside.name, err)
		}
		key := objectKey{name: outside.name}
		state[key] = append(state[key], form.outsideField(content))
	}
	return state
}

// structWithOnlyHiddenFields returns t, or the type of its elements, if that is a struct of which JSON shows no field.
func structWithOnlyHiddenFields(t reflect.Type) reflect.Type {
	if t == nil || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		if t.Elem() != t {
			return structWithOnlyHiddenFields(t.Elem())
		}
	case reflect.Struct:
		if t.NumField() > 0 && !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported) {
			return t
		}
	}
	return nil
}

// listNamespace returns the stored objects of every kind but Event.
func listNamespace(ctx context.Context, server *rest.Config, namespace string) ([]unstructured.Unstructured, error) {
	server = rest.CopyConfig(server)
	server.QPS, server.RateLimiter, server.WarningHandlerWithContext = -1, nil, rest.NoWarnings{}
	served, err := discovery.NewDiscoveryClientForConfig(server)
	if err != nil {
		return nil, err
	}
	reader, err := dynamic.NewForConfig(server)
	if err != nil {
		return nil, err
	}
	groups, err := served.ServerPreferredNamespacedResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // An aggregated API may have no server in a test.
		return nil, err
	}
	// What cannot be watched, such as metrics, is not stored.
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, groups))
	if err != nil {
		return nil, err
	}
	var objects []unstructured.Unstructured
	for resource := range resources {
		if isEvents(resource) {
			continue
		}
		list, err := reader.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		switch {
		case apierrors.IsNotFound(err): // Another test has just removed the CRD.
		case err != nil:
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		default:
			objects = append(objects, list.Items...)
		}
	}
	return objects, nil
}

func isEvents(resource schema.GroupVersionResource) bool {
	return resource.Resource == "events" && slices.Contains([]string{"", "events.k8s.io"}, resource.Group)
}
